"""The failure of an audit to run at all."""


class AuditError(ValueError):
    """A target, setting or option that cannot be used. The message names the cause and the fix."""
