"""The services that an alert can go to, through Apprise or as a plain webhook."""

from typing import TYPE_CHECKING

from sessions.infrastructure.errors import Refused
from sessions.outbox import plain_webhooks

if TYPE_CHECKING:
    from apprise import NotifyBase

# Apprise can also write to the server's own desktop and system log, and read templates from its disk.
SERVICES = ("slack", "workflow", "workflows", "msteams", "mailto", "mailtos", "discord", "pagerduty", "json", "jsons")
_FILE_OPTIONS = ("template", "pgpkey", "pgppub", "pgpprv")


def service_of(url: str) -> str:
    """Return the name of an address's service, and refuse one that alerts cannot be sent to."""
    return plain_webhooks.SERVICE if _is_plain_webhook(url) else str(_service(url).service_name)


def deliver(url: str, title: str, body: str) -> bool:
    import apprise

    if _is_plain_webhook(url):
        return plain_webhooks.post_alert(url, title, body)
    return bool(apprise.Apprise(_service(url)).notify(body, title, body_format=apprise.NotifyFormat.TEXT))


def _is_plain_webhook(url: str) -> bool:
    """Whether an address is posted to as it stands.

    Slack, Teams and Discord are known by their web addresses, and get messages in their own forms.
    """
    from apprise.plugins import url_to_dict

    return plain_webhooks.is_web_address(url) and (url_to_dict(url) or {}).get("schema") not in SERVICES


def _service(url: str) -> "NotifyBase":
    import apprise  # Loading its plug-ins is slow, and most processes never need them.
    from apprise.plugins import url_to_dict

    parsed = url_to_dict(url) or {}
    allowed = parsed.get("schema") in SERVICES and not parsed.get("qsd", {}).keys() & set(_FILE_OPTIONS)
    service = (
        apprise.Apprise.instantiate(url, asset=apprise.AppriseAsset(app_id="Watchbill", image_url_mask=""))
        if allowed
        else None
    )
    if service is None:
        raise Refused("Paste a webhook's whole address, starting with https://, or use one of the forms listed below.")
    return service
