"""Finds the formulas that a program wrote and no spreadsheet has worked out.

The reader of cells gives them as empty, so they are looked for in the sheet's XML.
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
    return [cell.decode() for cell in _UNWORKED.findall(xml)] if b"<f" in xml else []
