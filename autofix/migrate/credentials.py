"""Keeps passwords and tokens out of what is shown and stored."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from urllib.parse import unquote

_LOGIN = re.compile(r"(?i)(?<=://)[^/\s:]*:[^/\s]*@|(?<=https://)[^/\s]*@|(?<=http://)[^/\s]*@")
_URL_IN_TEXT = re.compile(r"""\b[A-Za-z][\w+.-]{1,30}://\S*[^\s'":,.)]""")
_LOGIN_IN_TEXT = re.compile(r"""(?<![^\s'"])[^\s:/'"]+:(?!//)\S+@""")  # as ssh repeats it
# By the prefixes that GitHub, GitLab, Hugging Face and Atlassian give theirs.
_KNOWN_TOKEN = (
    r"\b(?:gh[pousr]_|hf_)[A-Za-z0-9]{20,}|\b(?:github_pat_|glpat-|gldt-|AT[AC]TT)[\w.=-]{20,}"
)
_RANDOM_WORD = re.compile(rf"{_KNOWN_TOKEN}|(?<![A-Za-z0-9])(?=[A-Za-z]*\d)[A-Za-z0-9]{{20,}}")
_USER = re.compile(r"(?:^|(?<=://))[^/\s:@]+@")
_HIDDEN = "***"


def without_login(url: str) -> str:
    """The URL without its password. An ssh user stays, since the path may start at its home."""
    return _LOGIN.sub("", url)


def shown(url: str) -> str:
    """The URL without the parts that may hold a secret."""
    url = _USER.sub(lambda user: "" if has_token(user[0]) else user[0], without_login(url))
    if "://" in url and not url.startswith("file://"):
        url = re.split("[?#]", url)[0]
    return re.sub(_KNOWN_TOKEN, _HIDDEN, url)


def has_token(text: str) -> bool:
    return bool(_RANDOM_WORD.search(text))


def censored(text: str, urls: Iterable[str] = ()) -> str:
    """What another program said, less any login, and less the secrets of these URLs."""
    text = _LOGIN_IN_TEXT.sub("", _URL_IN_TEXT.sub(lambda url: shown(url[0]), text))
    secrets = {form for url in urls for each in _secrets(url) for form in (each, unquote(each))}
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", _HIDDEN, text)
    return re.sub(_KNOWN_TOKEN, _HIDDEN, text)


def _secrets(url: str) -> Iterator[str]:
    if login := _LOGIN.search(url) or _USER.search(url):
        user, _, password = login[0].removesuffix("@").partition(":")
        yield password
        if has_token(user) or (login.re is _LOGIN and not password):
            yield user
    if "://" in url:
        yield from re.findall(r"[?&][^=&]*=([^&#]+)", url)
