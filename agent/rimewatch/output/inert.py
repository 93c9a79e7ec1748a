"""Text off the wire, made unable to act in a chat or a mail: no mention, link or markup, and still legible.

Services differ in what they interpret, and some ignore escapes. So marks are swapped for ones that look alike, and
addresses are broken the way analysts write them, as in http[:]//example[.]com.
"""

import re

from rimewatch.text import printable

_LOOKALIKES = str.maketrans(
    {
        "@": "\N{FULLWIDTH COMMERCIAL AT}",
        "<": "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}",
        ">": "\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}",
        "*": "\N{ASTERISK OPERATOR}",
        "~": "\N{TILDE OPERATOR}",
        "|": "\N{BROKEN BAR}",
        "`": "'",
    }
)
_BREAKS = [
    (re.compile(pattern), replacement)
    for pattern, replacement in (
        (r":(?=//)|(?<=\b(?:tel|sms|geo)):(?=\S)", "[:]"),
        (r"(?<=\w)\.(?=[^\W\d_]{2}[^\W_]*\b)", "[.]"),  # a domain
        (r"(?<=\d)\.(?=\d+(?::\d+)?/(?!\d{1,2}\b)\S)", "[.]"),  # an address with a path, which a prefix length is not
        (r"\](?=[(\[:])", "] "),
        (r"(?<![^\W_])_|_(?![^\W_])", "\N{FULLWIDTH LOW LINE}"),  # within a word it is no emphasis
        (r"#(?=\w)|^#", "\N{FULLWIDTH NUMBER SIGN}"),
        (r"&(?=\W?\w+;)", "\N{FULLWIDTH AMPERSAND}"),
    )
]


def inert(text: str) -> str:
    text = printable(text).translate(_LOOKALIKES)
    for pattern, replacement in _BREAKS:
        text = pattern.sub(replacement, text)
    return text
