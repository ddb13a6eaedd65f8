"""Finds the formulas that a program wrote and no spreadsheet has worked out.

The reader of cells gives them as empty or as 0, so they are looked for in the sheet's XML.
"""

import io
import re
import zipfile
from xml.etree import ElementTree

# A cell with a formula and then no value, or an empty one. A result of empty text has t="str".
_UNWORKED = re.compile(
    rb'<c (?![^>]*t="str")[^>]*?r="(\w+)"[^>]*>\s*<f\b[^>]*(?:/>|>[^<]*</f>)\s*'
    rb"(?:<v\s*/>|<v></v>)?\s*</c>"
)
# A formula's column and row, and its stored result.
_WORKED = re.compile(
    rb'<c [^>]*?r="([A-Z]+)(\d+)"[^>]*>\s*<f\b[^>]*(?:/>|>[^<]*</f>)\s*<v>([^<]+)</v>'
)
_RECALCULATES = ("1", "true")


def cells_without_a_result(workbook: bytes, sheet: str) -> list[str]:
    """Returns the addresses, such as B2, of formulas with no saved result. Only .xlsx has any."""
    try:
        with zipfile.ZipFile(io.BytesIO(workbook)) as archive:
            sheets = ElementTree.fromstring(archive.read("xl/workbook.xml"))
            links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
            entry = next(e for e in sheets.iterfind(".//{*}sheet") if e.get("name") == sheet)
            link = next(value for key, value in entry.items() if key.endswith("}id"))
            target = next(e.attrib["Target"] for e in links if e.get("Id") == link)
            xml = archive.read(target[1:] if target.startswith("/") else f"xl/{target}")
    except (zipfile.BadZipFile, KeyError, StopIteration, ElementTree.ParseError):
        return []
    if b"<f" not in xml:
        return []
    cells = _UNWORKED.findall(xml)
    if any(e.get("fullCalcOnLoad") in _RECALCULATES for e in sheets.iterfind("{*}calcPr")):
        # XlsxWriter stores 0 where it is given no result, and leaves the work to the spreadsheet.
        formulas = _WORKED.findall(xml)
        worked = {column for column, _, result in formulas if result != b"0"}
        cells += [column + row for column, row, _ in formulas if column not in worked]
    return [cell.decode() for cell in cells]


def position_of(address: str) -> tuple[int, int]:
    """Returns the row and the column, from 0, of an address such as B2."""
    letters = address.rstrip("0123456789")
    column = sum((ord(letter) - ord("A") + 1) * 26**i for i, letter in enumerate(letters[::-1]))
    return int(address[len(letters) :]) - 1, column - 1
