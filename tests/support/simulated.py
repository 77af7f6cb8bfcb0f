"""Fixtures for the simulated Agents API."""

import openai
import pytest

from dashboard.demo.simulator.server import Simulator
from dashboard.demo.simulator.service import API_KEY


@pytest.fixture
def simulator():
    with Simulator() as running:
        yield running


@pytest.fixture
def sdk(simulator):
    with openai.OpenAI(api_key=API_KEY, base_url=simulator.base_url, max_retries=0) as client:
        yield client
