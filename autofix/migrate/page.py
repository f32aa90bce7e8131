"""--report: one HTML page that needs nothing else. Built as a tree, so that text stays text."""

from __future__ import annotations

import base64
import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from importlib import resources
from xml.etree.ElementTree import Element, tostring

from autofix import __version__
from autofix.migrate import overview
from autofix.migrate.records import Fault, Outcome, Status
from autofix.output.styled import Line, printable
from autofix.output.summary import count
from autofix.rules import all_rules

_REMEDIES = {"safe": "safe repair", "unsafe": "unsafe repair", "manual": "repair by hand"}
_UNDERLINE = re.compile(r" *[-^]+")
_MEANINGS = {
    "Repairs": "Findings that the branch repairs, or would repair",
    "Followed": "Calls of backward() that were followed to their models",
}


def render(outcomes: Sequence[Outcome]) -> str:
    ranked = sorted(outcomes, key=_urgency)
    rules = Counter(fault.rule for outcome in ranked for fault in outcome.survey.faults)
    style, script = _asset("style", "page.css"), _asset("script", "page.js")
    policy = f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}"
    head = _tag(
        "head",
        _tag("meta", charset="utf-8"),
        _tag("meta", http_equiv="Content-Security-Policy", content=policy),
        _tag("meta", name_="viewport", content="width=device-width, initial-scale=1"),
        _tag("title", "autofix migration report"),
        style,
    )
    body = _tag(
        "body",
        _tag("h1", "Migration report"),
        _tag("p", overview.headline(outcomes), class_="headline"),
        _tag("p", overview.coverage(outcomes), class_="dim"),
        _tag("div", *(_rule(*counted) for counted in rules.most_common()), class_="rules"),
        _filters(ranked, rules),
        _tag("div", _table(ranked), class_="scrolls"),
        *(_section(number, outcome) for number, outcome in enumerate(ranked)),
        _tag("footer", f"autofix {__version__}", class_="dim"),
        script,
    )
    page = _tag("html", head, body, lang="en")
    return f"<!doctype html>\n{tostring(page, 'unicode', method='html')}\n"


def _urgency(outcome: Outcome) -> tuple[bool, int, bool]:
    return not outcome.error, -len(outcome.survey.faults), outcome.status is Status.CLEAN


def _rule(name: str, findings: int) -> Element:
    summary = _tag("span", all_rules()[name].summary, class_="dim")
    return _tag("button", _tag("b", str(findings)), _tag("code", name), summary, value=name)


def _filters(outcomes: Sequence[Outcome], rules: Iterable[str]) -> Element:
    statuses = [status for status in Status if any(o.status is status for o in outcomes)]
    menus = {
        "status": {str(status): str(status) for status in statuses},
        "rule": {rule: rule for rule in sorted(rules)},
        "remedy": _REMEDIES,
    }
    search = _tag("input", id="search", type="search", placeholder="repository, file or code")
    controls = [_tag("label", "Search", search)]
    for name, choices in menus.items():
        options = (_tag("option", words, value=v) for v, words in ({"": "all"} | choices).items())
        controls.append(_tag("label", name.title(), _tag("select", *options, id=name)))
    return _tag("div", *controls, _tag("output", id="shown", class_="dim"), id="filters")


def _table(outcomes: Sequence[Outcome]) -> Element:
    titles = (_tag("th", h, title=_MEANINGS.get(h, "")) for h in (*overview.HEADINGS, "Rules"))
    rows = []
    for number, outcome in enumerate(outcomes):
        name, _, *numbers = overview.cells(outcome)
        rules = Counter(fault.rule for fault in outcome.survey.faults).most_common()
        chips = [_tag("span", f"{n} {rule}", class_="badge") for rule, n in rules]
        link = _tag("a", name, href=f"#repository-{number}")
        cells = [_tag("td", link), _tag("td", _status(outcome)), *(_tag("td", n) for n in numbers)]
        rows.append(_tag("tr", *cells, _tag("td", *chips)))
    return _tag("table", _tag("thead", _tag("tr", *titles)), _tag("tbody", *rows))


def _section(number: int, outcome: Outcome) -> Element:
    survey = outcome.survey
    facts = [f"{count(survey.coverage.files, 'file')} checked"] if survey.coverage.files else []
    facts += [f"commit {outcome.commit[:10]}"] if outcome.commit else []
    facts += [f"branch {outcome.branch}"] if outcome.branch else []
    parts = [
        _tag("h2", _tag("span", outcome.repository), _status(outcome)),
        _tag("p", " · ".join(facts), class_="dim"),
    ]
    if outcome.error:
        parts.append(_code([[(line, "red")] for line in outcome.error.split("\n")], "error"))
    parts += (_tag("p", remark) for remark in overview.remarks(outcome))
    if survey.skipped:
        files = _tag("ul", *(_tag("li", f"{f.path}: {f.message}") for f in survey.skipped))
        parts.append(_tag("details", _tag("summary", f"{len(survey.skipped)} skipped"), files))
    parts += (_finding(fault, outcome) for fault in survey.faults)
    return _tag("section", *parts, id=f"repository-{number}", data_status=outcome.status)


def _finding(fault: Fault, outcome: Outcome) -> Element:
    remedy = "unsafe" if fault.is_unsafe else "safe" if fault.record["fix"] else "manual"
    (place, _), *_ = fault.story[0]
    badges = [
        _tag("span", fault.rule, class_="badge"),
        _tag("span", _REMEDIES[remedy], class_=f"badge {remedy}"),
    ]
    if fault.cured and outcome.delivered:
        badges.append(_tag("span", "on the branch", class_="badge repaired"))
    header = _tag("header", _tag("h3", place), *badges, _tag("p", fault.record["message"]))
    sides = [_code(fault.story[1:], "story"), *([_code(fault.diff, "diff")] if fault.diff else [])]
    return _tag("article", header, _tag("div", *sides), data_rule=fault.rule, data_remedy=remedy)


def _status(outcome: Outcome) -> Element:
    return _tag("span", outcome.status, class_=f"badge {outcome.status}")


def _code(lines: Sequence[Line], kind: str) -> Element:
    return _tag("div", *map(_row, lines), class_=f"code {kind}")


def _row(line: Line) -> Element:
    """One line of a finding. Code and its underline get a span that does not wrap."""
    if not line or not line[0][0].endswith("| "):
        return _tag("div", *_spans(line))
    gutter, (code, style) = line[0], line[-1]
    underline = _UNDERLINE.match(code) if style else None
    end = underline.end() if underline else len(code)
    fixed = _tag("span", *_spans([gutter, (code[:end], style)]), class_="excerpt")
    return _tag("div", fixed, *_spans([(code[end:], style)]))


def _spans(line: Line) -> list[Element]:
    """The terminal's styles serve as class names."""
    return [_tag("span", text, class_=style) for text, style in line if text]


def _tag(name: str, *content: str | Element, **attributes: str) -> Element:
    """Any text comes before the children."""
    named = {key.rstrip("_").replace("_", "-"): str(value) for key, value in attributes.items()}
    element = Element(name, {key: value for key, value in named.items() if value or key == "value"})
    element.text = "".join(printable(piece) for piece in content if isinstance(piece, str))
    element.extend(piece for piece in content if isinstance(piece, Element))
    return element


def _asset(tag: str, name: str) -> Element:
    element = Element(tag)
    element.text = resources.files("autofix.migrate").joinpath(name).read_text("utf-8")
    return element


def _digest(asset: Element) -> str:
    sha256 = hashlib.sha256((asset.text or "").encode()).digest()
    return f"'sha256-{base64.b64encode(sha256).decode()}'"
