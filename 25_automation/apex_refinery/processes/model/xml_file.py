"""BPMN 2.0 XML as modellers save it: any prefix, with each engine's extensions."""

from xml.etree.ElementTree import Element as Xml

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import ParseError, fromstring

from apex_refinery.processes.model.faults import Fault, UnusableFile

MODEL = "{http://www.omg.org/spec/BPMN/20100524/MODEL}"
RESAVE = "Save it again from bpmn.io or Camunda Modeler."


def parse(data: bytes) -> Xml:
    try:
        root = fromstring(data, forbid_dtd=True)
    except DefusedXmlException:
        reason = "It declares a DOCTYPE or XML entities, which are refused"
        raise UnusableFile(Fault("unsupported", None, reason, "Remove the declaration.")) from None
    except (ParseError, ValueError, LookupError) as error:
        line = getattr(error, "position", (None,))[0]
        raise UnusableFile(Fault("malformed", None, f"It is not XML: {error}", RESAVE, line=line)) from None
    if root.tag != f"{MODEL}definitions":
        raise UnusableFile(Fault("malformed", None, "It is not a BPMN 2.0 file", RESAVE))
    return root


def local_name(xml: Xml) -> str:
    return xml.tag.rpartition("}")[2]


def name_of(xml: Xml) -> str:
    return " ".join(xml.get("name", "").split())


def text_of(xml: Xml | None, path: str = ".") -> str:
    return "" if xml is None else (xml.findtext(path) or "").strip()


def attribute(xml: Xml, name: str) -> str:
    """In any engine's namespace."""
    return next((it.strip() for key, it in xml.attrib.items() if key.rpartition("}")[2] == name), "")


def reference(xml: Xml, name: str) -> str:
    """The id that an attribute refers to, without its namespace prefix."""
    return xml.get(name, "").rpartition(":")[2]


def extensions(xml: Xml, name: str) -> list[Xml]:
    return xml.findall(f"{MODEL}extensionElements//{{*}}{name}")
