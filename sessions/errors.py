"""Refusals that are the caller's to fix. Pages, routes and commands all show the message as it is."""


class Refused(Exception):
    status = 400


class Forbidden(Refused):
    status = 403


class Conflict(Refused):
    status = 409


class TooLarge(Refused):
    status = 413
