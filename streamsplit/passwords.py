"""Takes passwords out of what is printed, logged or saved."""

import re

_HIDDEN = "***"
_AS_AN_OPTION = re.compile(
    r"""(?i)((?:password|pwd)\s*=\s*)(?:'(?:[^'\\]|\\.)*'|"[^"]*"|\{.*?\}|[^\s&;'"]+)"""
)
_IN_A_URL = re.compile(r"(://[^\s:/@?]*):(?!\d+[/?])\S*@")
# A URL as it may be mistyped: with a slash or the colon missing, or with no scheme at all.
_IN_A_WRONG_URL = re.compile(
    r"""(\w(?::/+|//)[^\s:/@]*):(?!//).*@|((?<![^\s('"])\w+(?::\w+)?):(?!/)\S+@(?=\S*[/:])"""
)
# ClickHouse's functions that reach another server take its password as a bare argument.
_IN_A_CALL = re.compile(
    r"(?i)\b((?:mysql|postgresql|mongodb|redis|remote(?:Secure)?|s3(?:Cluster)?|gcs)\s*\(\s*'[^']*'\s*,)"
    r"(?:'(?:[^'\\]|\\.)*'|[^')])*\)"
)


def masked(text: str) -> str:
    """Hides whatever may be a password in a message, even at the cost of other words."""
    return masked_sql(_IN_A_WRONG_URL.sub(lambda m: f"{m[1] or m[2]}:{_HIDDEN}@", text))


def masked_sql(text: str) -> str:
    """Hides only what is plainly a password, as the rest may be run again."""
    text = _IN_A_CALL.sub(rf"\1 {_HIDDEN})", _IN_A_URL.sub(rf"\1:{_HIDDEN}@", text))
    return _AS_AN_OPTION.sub(rf"\1{_HIDDEN}", text)


def without_password(location: str) -> str:
    """Returns a URL that still connects if the password comes from elsewhere."""
    if "://" not in location:
        return location
    location = re.sub(r"^([^/]*//[^:/@?]*):[^/]*@", r"\1@", location)
    secret = r"(?i)(?<=[?&;])\w*(?:password|secret|token)\w*=[^&;]*[&;]?"
    return re.sub(secret, "", location).rstrip("?&;")
