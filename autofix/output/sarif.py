"""SARIF 2.1.0, for code scanning services."""

from __future__ import annotations

import codecs
import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from autofix import __version__
from autofix.findings import FileError, Finding, Fix, Report, Span
from autofix.output.repository import from_the_top
from autofix.text.encoding import decode
from autofix.workspace.baseline import Fingerprint, fingerprint
from autofix.workspace.documents import is_notebook
from autofix.workspace.paths import is_within
from autofix.workspace.places import Places

if TYPE_CHECKING:
    from autofix.faults import Rule

Json = dict[str, Any]

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
# SARIF wants IANA's names. These are the ones that Python spells otherwise.
_CHARSETS = {
    "cp125": "windows-125",
    "cp932": "windows-31j",
    "euc_": "euc-",
    "iso8859-": "iso-8859-",
    "utf-16-": "utf-16",
}


def render(report: Report, places: Places, rules: Mapping[str, Rule]) -> str:
    places = from_the_top(places)
    seen: Counter[Fingerprint] = Counter()
    results = [
        {**_result(finding, places), "partialFingerprints": _fingerprints(finding, places, seen)}
        for finding in report.findings
    ]
    edited = {edit.path for each in report.findings if each.fix for edit in each.fix.edits}
    driver = {"name": "autofix", "version": __version__, "rules": list(map(_rule, rules.values()))}
    invocation = {
        # GitHub drops all results of an unsuccessful run, so one bad file must not make it one.
        "executionSuccessful": bool(report.coverage.files) or not report.errors,
        "toolExecutionNotifications": [_notification(error, places) for error in report.errors],
    }
    run = {
        "tool": {"driver": driver},
        "invocations": [invocation],
        "originalUriBaseIds": {"SRCROOT": {"uri": Path(places.folder).as_uri().rstrip("/") + "/"}},
        "columnKind": "unicodeCodePoints",
        "newlineSequences": ["\r\n", "\n", "\r"],
        "artifacts": [_encoded(path, places) for path in sorted(edited) if not is_notebook(path)],
        "results": results,
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _fingerprints(finding: Finding, places: Places, seen: Counter[Fingerprint]) -> Json:
    mark = fingerprint(finding, places, places.folder)
    seen[mark] += 1
    value = f"{hashlib.sha256(json.dumps(mark).encode()).hexdigest()[:32]}:{seen[mark]}"
    if is_notebook(finding.span.path):
        # Without primaryLocationLineHash GitHub hashes the line, which is 1 for every cell.
        return {"autofix/v1": value, "primaryLocationLineHash": value}
    return {"autofix/v1": value}


def _encoded(path: str, places: Places) -> Json:
    """A fix can be applied only to a file whose encoding is known."""
    name = codecs.lookup(decode(places.disk.document(path).data).encoding).name
    for pythons, official in _CHARSETS.items():
        name = name.replace(pythons, official)
    return {"location": _artifact(path, places), "encoding": name}


def _rule(rule: Rule) -> Json:
    explanation = _braces_doubled(rule.explanation)
    return {
        "id": rule.name,
        "shortDescription": {"text": _braces_doubled(rule.summary)},
        "fullDescription": {"text": _braces_doubled(rule.summary)},
        "help": {"text": explanation, "markdown": explanation},
        "defaultConfiguration": {"enabled": rule.default, "level": "error"},
    }


def _result(finding: Finding, places: Places) -> Json:
    fix = finding.fix
    remedy = _described(fix) if fix else finding.advice
    remedy = f"Only if {finding.guess}.\n{remedy}" if finding.guess else remedy
    # GitHub shows a related location only where the message links to it.
    story = [
        f"[{_escaped(places.start(note.span).row)}]({number}): {_unlinked(note.message)}"
        for number, note in enumerate(finding.related, 1)
    ]
    text = "\n".join([_unlinked(finding.message), *story, _unlinked(remedy)]).strip()
    result = {
        "ruleId": finding.rule,
        "level": "error",
        "message": {"text": _braces_doubled(text)},
        "locations": [_location(finding.span, places)],
        "relatedLocations": [
            {"id": number, **_location(note.span, places), "message": _message(note.message)}
            for number, note in enumerate(finding.related, 1)
        ],
    }
    # An edit of a cell cannot be given as a region of the notebook's JSON.
    if fix and not any(is_notebook(edit.path) for edit in fix.edits):
        result["fixes"] = [_fix(fix, places)]
    return result


def _described(fix: Fix) -> str:
    if fix.safe:
        return f"Fix (safe): {fix.title}\nEffect: {fix.effect}"
    return f"Fix (unsafe): {fix.title}\nRisk: {fix.risk}\nEffect: {fix.effect}"


def _fix(fix: Fix, places: Places) -> Json:
    replacements: dict[str, list[Json]] = {}
    for edit in sorted(fix.edits, key=lambda edit: (edit.path, edit.start, edit.end)):
        region = _region(places.span_of(edit))
        replacement = {"deletedRegion": region, "insertedContent": {"text": edit.text}}
        replacements.setdefault(edit.path, []).append(replacement)
    return {
        "description": _message(_described(fix)),
        "artifactChanges": [
            {"artifactLocation": _artifact(path, places), "replacements": own}
            for path, own in replacements.items()
        ],
        "properties": {"safe": fix.safe},
    }


def _notification(error: FileError, places: Places) -> Json:
    location = {"physicalLocation": {"artifactLocation": _artifact(error.path, places)}}
    return {"level": "error", "message": _message(error.message), "locations": [location]}


def _location(span: Span, places: Places) -> Json:
    physical = {"artifactLocation": _artifact(span.path, places), "region": _region(span)}
    place = places.start(span)
    if place.cell is None:
        return {"physicalLocation": physical}
    return {
        "physicalLocation": {**physical, "region": {"startLine": 1}},
        "logicalLocations": [{"name": f"cell {place.cell}, line {place.line}"}],
    }


def _artifact(path: str, places: Places) -> Json:
    if is_within(path, places.folder):
        return {"uri": quote(os.fsencode(places.name(path))), "uriBaseId": "SRCROOT"}
    return {"uri": Path(path).as_uri()}


def _region(span: Span) -> Json:
    return {
        "startLine": span.line,
        "startColumn": span.column,
        "endLine": span.end_line,
        "endColumn": span.end_column,
    }


def _message(text: str) -> Json:
    return {"text": _braces_doubled(_unlinked(text))}


def _unlinked(text: str) -> str:
    """Escape code such as `layers[i](x)`, which SARIF would take for a link."""
    return _escaped(text) if "](" in text else text


def _escaped(text: str) -> str:
    return re.sub(r"[][\\]", r"\\\g<0>", text)


def _braces_doubled(text: str) -> str:
    """Escape braces, since SARIF takes `{0}` for a placeholder."""
    return text.replace("{", "{{").replace("}", "}}")
