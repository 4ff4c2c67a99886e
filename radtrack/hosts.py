"""What a URI says about where data goes."""

import ipaddress
import re


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def without_passwords(text: str) -> str:
    """`text` less the credentials of any URI in it, before the host or in the query."""
    text = re.sub(r"(?<=://)(?:[^/\s]*|[^/\s:]*:\S*)@", "", text)
    return re.sub(r"(?i)([?&;]\w*(?:password|pwd|token|secret|key|sig)\w*=)[^&;\s]*", r"\1...", text)
