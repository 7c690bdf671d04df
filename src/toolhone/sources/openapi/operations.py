"""Reads each operation of a document as a spec, and where its arguments go in a request."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from toolhone.core.jsontext import Json
from toolhone.core.names import split_words
from toolhone.core.spec import UNPROMISED, ToolSpec
from toolhone.schema import slim
from toolhone.schema.admit import over_limit, standard_keywords
from toolhone.schema.faults import without_faults
from toolhone.schema.flatten import Flattener
from toolhone.schema.walk import alternatives, types_of
from toolhone.sources.openapi.documents import Documents, Inexpressible, Node
from toolhone.sources.openapi.hints import HINTS, hints_of
from toolhone.sources.openapi.schemas import FILE_NOTE, Schemas, is_file

FORM = "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
MERGE_PATCH = "application/merge-patch+json"
PLACEHOLDER = re.compile(r"\{([^{}]+)\}")

# The first is the default. In a clash of names, the earlier location keeps its own.
_STYLES = {
    "path": ("simple", "label", "matrix", "spaceDelimited", "pipeDelimited", "tabDelimited"),
    "query": ("form", "spaceDelimited", "pipeDelimited", "tabDelimited", "deepObject"),
    "header": ("simple", "spaceDelimited", "pipeDelimited", "tabDelimited"),
    "cookie": ("form",),
}
_COLLECTIONS = {"ssv": "spaceDelimited", "pipes": "pipeDelimited", "tsv": "tabDelimited"}
# These say where a request goes, whose it is and how it is framed, so no argument sets them.
_OUR_HEADERS = frozenset(
    "accept accept-encoding authorization connection content-length content-type cookie expect "
    "forwarded host proxy-authorization te transfer-encoding upgrade x-forwarded-host "
    "x-http-method x-http-method-override x-method-override x-original-url x-rewrite-url".split()
)
_HEADER_NAME = re.compile(r"[!#$%&'*+.^`|~\w-]+", re.ASCII)


class Listed(NamedTuple):
    """An operation as the document lists it."""

    method: str
    path: str
    node: Node
    item: Node

    @property
    def route(self) -> str:
        return f"{self.method.upper()} {self.path}"

    @property
    def tags(self) -> list[str]:
        return [str(tag.value) for tag in self.node.get("tags").elements()]


@dataclass(frozen=True)
class Parameter:
    """Where one argument goes. `location` may also be a `field` of the body, or all the `body`."""

    name: str
    location: str
    style: str = ""
    """A field without one is written by its type: an object as JSON, under its name."""
    explode: bool = True
    media_type: str = ""
    """Set if the value is written in that type, and not in a style."""
    is_file: bool = False
    schema: Any = field(default=None, repr=False)
    required: bool = False
    keeps_reserved: bool = False
    default: Any = None
    """Sent when the call leaves it out. An API's version is often such a header."""


@dataclass(frozen=True)
class Body:
    media_type: str
    required: bool
    has_fields: bool = False
    others: Any = False
    """The schema of fields that the document does not name."""
    note: str = ""


@dataclass(frozen=True)
class Operation:
    listed: Listed
    spec: ToolSpec
    parameters: dict[str, Parameter]
    """By the argument's name."""
    body: Body | None
    accept: str
    statuses: dict[str, str]
    """What the document says that each status means."""
    reply_headers: list[str]
    """Those that the document declares for a success."""

    @property
    def places(self) -> str:
        """Where and how each argument is sent, which the spec does not show."""
        places = [
            f"{name}: {each.location} {each.media_type or each.style}{'*' * each.explode}"
            for name, each in sorted(self.parameters.items())
            if each.location not in ("field", "body")
        ]
        return ", ".join([*places, f"body: {self.body.media_type}"] if self.body else places)


def is_json(media_type: str) -> bool:
    return essence(media_type).endswith(("/json", "+json"))


def essence(media_type: str) -> str:
    return media_type.partition(";")[0].strip().lower()


def listed_in(documents: Documents, left_out: dict[str, str]) -> Iterator[Listed]:
    for path, item in documents.root.get("paths").entries().items():
        try:
            item = documents.resolved(item)
        except Inexpressible as reason:
            left_out[path] = str(reason)
            continue
        for method, node in item.entries().items():
            if method.lower() in HINTS and not path.startswith("x-"):
                yield Listed(method.lower(), path, node, item)


def names_of(operations: Collection[Listed]) -> list[str]:
    """Each `operationId`. One that is missing, or that an earlier has, is made from the route."""
    # Half of a surrogate pair could not be written in a lock.
    given = [each.node.text("operationId").encode(errors="replace").decode() for each in operations]
    names: dict[str, None] = {}
    taken = set(given)
    for listed, name in zip(operations, given, strict=True):
        if not name or name in names:
            name = "_".join([listed.method, *split_words(listed.path)])
            while name in names or name in taken:
                name += "_"
        names[name] = None
    return list(names)


class Reader:
    def __init__(self, documents: Documents, supplied: Collection[tuple[str, str]]) -> None:
        """`supplied` has the location and lower-case name of what the user's settings may send."""
        self._documents, self._supplied = documents, supplied
        self._requests, self._replies = Schemas(documents, "request"), Schemas(documents, "reply")

    def operation(self, listed: Listed, name: str) -> Operation:
        """Raises `Inexpressible`."""
        listed = listed._replace(node=self._documents.resolved(listed.node))
        if not isinstance(listed.node.value, dict):
            raise Inexpressible("it is not a mapping")
        declared = self._declared(listed)
        body, fields = self._body(listed, declared)
        parameters: dict[str, Parameter] = {}
        given = [*self._parameters(listed, declared), *fields]
        for parameter in given:
            argument = parameter.name
            if argument in parameters:
                argument += "_" + parameter.location.replace("field", "body")
                while argument in parameters or any(argument == each.name for each in given):
                    argument += "_"
            parameters[argument] = parameter
        output, accept, statuses, headers = self._replies_of(listed)
        description = _joined([_description(listed), body.note if body else ""])
        schema = self._input_schema(parameters, body)
        spec = ToolSpec(name, description, schema, output)
        spec = replace(spec, hints=hints_of(listed.method, listed.path, listed.node, spec))
        return Operation(listed, spec, parameters, body, accept, statuses, headers)

    def _input_schema(self, parameters: dict[str, Parameter], body: Body | None) -> Json:
        schema: Json = {
            "type": "object",
            "properties": {k: p.schema for k, p in parameters.items()},
        }
        if required := [name for name, parameter in parameters.items() if parameter.required]:
            schema["required"] = required
        schema["additionalProperties"] = body.others if body else False
        schema = self._requests.whole(schema)
        if limit := over_limit(schema):
            raise Inexpressible(f"its schema {limit}")
        if (valid := without_faults(schema)[0]) is None:
            raise Inexpressible("its schema is not valid JSON Schema")
        return slim(valid) if "$defs" in valid else valid

    def _declared(self, listed: Listed) -> list[Node]:
        """The path's parameters and the operation's own, which override them."""
        nodes = [
            *listed.item.get("parameters").elements(),
            *listed.node.get("parameters").elements(),
        ]
        found = {}
        for node in map(self._documents.resolved, nodes):
            location, name = node.text("in"), node.text("name")
            if location not in (*_STYLES, "body", "formData") or not (name or location == "body"):
                raise Inexpressible(f"its parameter '{name}' has no name or no known 'in'")
            found[location, name.lower() if location == "header" else name] = node
        return list(found.values())

    def _parameters(self, listed: Listed, declared: list[Node]) -> Iterator[Parameter]:
        if ".." in listed.path.split("/"):
            raise Inexpressible("its path climbs out of the base URL")
        in_path = {node.text("name"): node for node in declared if node.text("in") == "path"}
        for name in dict.fromkeys(PLACEHOLDER.findall(listed.path.partition("#")[0])):
            undeclared = Node({"name": name, "in": "path", "type": "string"}, listed.node.place)
            yield replace(self._parameter(in_path.get(name, undeclared)), required=True)
        for location in ("query", "header", "cookie"):
            for node in declared:
                name = node.text("name")
                is_ours = location == "header" and name.lower() in _OUR_HEADERS
                if node.text("in") != location or is_ours:
                    continue
                if location != "query" and not _HEADER_NAME.fullmatch(name):
                    raise Inexpressible(f"'{name}' cannot be the name of a {location}")
                parameter = self._parameter(node)
                is_supplied = (location, name.lower()) in self._supplied
                yield replace(parameter, required=False) if is_supplied else parameter

    def _parameter(self, node: Node) -> Parameter:
        name, location = node.text("name"), node.text("in")
        styles = _STYLES.get(location, _STYLES["query"])
        media_type, content = next(iter(node.get("content").entries().items()), ("", node))
        if "schema" in (content.value or ()):
            schema = self._requests.converted(content.get("schema"))
        else:  # Swagger 2 writes the schema's keywords in the parameter itself.
            own = {key: value for key, value in node.value.items() if key != "required"}
            schema = self._requests.converted(Node(own, node.place))
        collection = node.text("collectionFormat")
        style = node.text("style") or _COLLECTIONS.get(collection, styles[0])
        if style not in styles:
            if style not in ("form", "simple"):  # which mean the same for one plain value
                raise Inexpressible(
                    f"its parameter '{name}' has the style '{style}' in a {location}"
                )
            style = styles[0]
        explode = collection == "multi" if self._documents.is_swagger else node.flag("explode")
        notes = ["Deprecated."] * bool(node.flag("deprecated")) + [node.text("description")]
        declared = self._documents.resolved(content.get("schema")).get("default").value
        default = node.get("default").value if declared is None else declared
        default = default if location == "header" else None
        return Parameter(
            name,
            location,
            style,
            style == "form" if explode is None else explode,
            media_type,
            schema=_described(schema, *notes),
            required=bool(node.flag("required")) and default is None,
            keeps_reserved=location == "query" and bool(node.flag("allowReserved")),
            default=default,
        )

    def _body(self, listed: Listed, declared: list[Node]) -> tuple[Body | None, list[Parameter]]:
        consumes = self._media_types(listed, "consumes")
        if form := [self._parameter(node) for node in declared if node.text("in") == "formData"]:
            fields = [_field(each, {}) for each in form]
            is_multipart = any(each.is_file for each in fields) or (
                MULTIPART in consumes and FORM not in consumes
            )
            return Body(MULTIPART if is_multipart else FORM, False, has_fields=True), fields
        if node := next((node for node in declared if node.text("in") == "body"), None):
            content = dict.fromkeys(consumes or ["application/json"], node)
        else:
            node = self._documents.resolved(listed.node.get("requestBody"))
            content = node.get("content").entries()
        if not content:
            return None, []
        chosen = min(content, key=lambda kind: self._preference(kind, content[kind]))
        # Most documents leave `required` out of a body that they cannot do without.
        body = Body(_concrete(chosen), node.flag("required") is not False)
        schema = self._requests.converted(content[chosen].get("schema"))
        root = self._requests.whole({"allOf": [schema]})
        if _is_structured(body.media_type) and (flat := _object_in(root)):
            absent = self._requests.absent(content[chosen].get("schema"))
            flat["required"] = [name for name in _required(flat) if name not in absent]
            if essence(body.media_type) == MERGE_PATCH:
                flat["required"], flat["properties"] = [], _removable(flat, root)["properties"]
            return _with_fields(body, flat, content[chosen].get("encoding"), root)
        return _whole(body, _described(schema, node.text("description")), root, node)

    def _preference(self, media_type: str, content: Node) -> int:
        kind = essence(media_type)
        # A JSON Patch is a list, whatever schema the document shares between its patches.
        if kind == "application/json-patch+json":
            return (
                3 if self._documents.resolved(content.get("schema")).text("type") == "array" else 9
            )
        order = [MERGE_PATCH, "application/json", "", "", FORM, MULTIPART]
        return order.index(kind) if kind in order else 2 if _may_be_json(kind) else 8

    def _replies_of(self, listed: Listed) -> tuple[Json | None, str, dict[str, str], list[str]]:
        """A fault here costs only the output schema."""
        offered, statuses, found = self._media_types(listed, "produces"), {}, []
        headers: list[str] = []
        try:
            for status, node in sorted(listed.node.get("responses").entries().items()):
                node = self._documents.resolved(node)
                statuses[status.upper()] = node.text("description")
                if status.startswith("2") or (
                    status == "default" and not any(s[0] == "2" for s in statuses)
                ):
                    content = node.get("content").entries()
                    found += [
                        each.get("schema") for kind, each in content.items() if _may_be_json(kind)
                    ]
                    found += (
                        [node.get("schema")] if any(map(_may_be_json, offered or ["*/*"])) else []
                    )
                    offered += content
                    headers += node.get("headers").entries()
            output = self._output_schema(next((each for each in found if each.value), None))
        except Inexpressible:
            output = None
        accept = [kind for kind in offered if is_json(kind)] or offered or ["*/*"]
        return output, ", ".join(dict.fromkeys(accept)), statuses, headers

    def _output_schema(self, node: Node | None) -> Json | None:
        if node is None:
            return None
        schema = self._replies.converted(self._documents.resolved(node))
        if not isinstance(schema, dict) or not schema or is_file(schema):
            return None
        schema = self._replies.whole(schema)
        if "allOf" in schema:
            schema = Flattener(schema).flat(schema, unions=())
        if "type" not in schema and "properties" in schema:
            schema = {"type": "object"} | schema
        return None if over_limit(schema) else schema | {UNPROMISED: True}

    def _media_types(self, listed: Listed, key: str) -> list[str]:
        node = listed.node if key in listed.node.value else self._documents.root
        return [str(each.value) for each in node.get(key).elements()]


def _description(listed: Listed) -> str:
    summary, more = (listed.node.text(k) or listed.item.text(k) for k in ("summary", "description"))
    if more.casefold().startswith(summary.casefold().rstrip(".")):
        summary = ""
    text = _joined([summary, more]) or listed.route
    return f"Deprecated. {text}" if listed.node.flag("deprecated") else text


def _joined(texts: list[str]) -> str:
    *first, last = [text for text in dict.fromkeys(texts) if text] or [""]
    return " ".join([*(text if text[-1] in ".!?:" else f"{text}." for text in first), last])


def _described(schema: Any, *notes: str) -> Json:
    given: Json = schema if isinstance(schema, dict) else {}
    text = _joined([*notes, str(given.get("description", "")).strip()])
    return given | {"description": text} if text else given


def _may_be_json(media_type: str) -> bool:
    return is_json(media_type) or essence(media_type) in ("*/*", "application/*")


def _is_structured(media_type: str) -> bool:
    return is_json(media_type) or essence(media_type) in (FORM, MULTIPART)


def _concrete(media_type: str) -> str:
    if "*" not in media_type:
        return media_type
    return "application/json" if _may_be_json(media_type) else "application/octet-stream"


def _object_in(root: Json) -> Json | None:
    """The body as one object with named properties, if it can be nothing else."""
    if set(types_of(root, root)) - {"object", "null"}:
        return None
    flat = Flattener(root).flat(root)
    if not (isinstance(flat.get("properties"), dict) and flat["properties"]):
        return None
    # An alternative that names no field takes any.
    options = [Flattener(root).flat(each) for each in alternatives(root, root)]
    free = [o for o in options if not o.get("properties") and o.get("type") != "null"]
    if any(
        each.get("additionalProperties") is not False and not each.get("required") for each in free
    ):
        return flat | {"additionalProperties": True}
    return flat


def _removable(schema: Json, root: Json, depth: int = 3) -> Json:
    """In a merge patch, null removes a field at any depth, and no field is required."""
    flat = Flattener(root).flat(schema, ())
    if not depth or not isinstance(flat.get("properties"), dict):
        return schema
    properties = {
        name: standard_keywords(_removable(each, root, depth - 1) | {"nullable": True})
        for name, each in flat["properties"].items()
        if isinstance(each, dict)
    }
    return {k: v for k, v in flat.items() if k not in ("required", "$defs")} | {
        "properties": properties
    }


def _required(schema: Json) -> list[str]:
    return list(map(str, names)) if isinstance(names := schema.get("required"), list) else []


def _with_fields(
    body: Body, flat: Json, encoding: Node, root: Json
) -> tuple[Body, list[Parameter]]:
    required = flat["required"]
    others = flat.get("additionalProperties", "patternProperties" in flat)
    # A name may be required and not described.
    properties = flat["properties"] | {n: {} for n in required if n not in flat["properties"]}
    fields = []
    for name, schema in properties.items():
        how = encoding.get(name)
        style, explode = how.text("style") or "form", how.flag("explode")
        is_styled = any(how.text(key) for key in ("style", "explode", "allowReserved"))
        parameter = Parameter(
            name,
            "field",
            style if is_styled else "",
            style == "form" if explode is None else explode,
            how.text("contentType").partition(",")[0],
            schema=schema,
            keeps_reserved=bool(how.flag("allowReserved")),
            required=body.required and name in required,
        )
        fields.append(
            _field(parameter, root) if essence(body.media_type) == MULTIPART else parameter
        )
    choice = re.search(r"Give one of: .*", str(flat.get("description", "")))
    notes = [choice[0]] if choice else []
    if required and not body.required:
        notes.append(f"A request with a body needs: {', '.join(required)}.")
    return replace(body, has_fields=True, others=others, note=" ".join(notes)), fields


def _field(parameter: Parameter, root: Json) -> Parameter:
    options = alternatives(parameter.schema, root)
    options += [
        item for each in options if "items" in each for item in alternatives(each["items"], root)
    ]
    if not any(map(is_file, options)):
        return replace(parameter, location="field")
    return replace(parameter, location="field", is_file=True, schema=_as_file(parameter.schema))


def _as_file(schema: Json) -> Json:
    return schema | {"description": _joined([str(schema.get("description", "")), FILE_NOTE])}


def _whole(body: Body, schema: Json, root: Json, node: Node) -> tuple[Body, list[Parameter]]:
    """A body that is one argument: a list, a free object, a text or a file."""
    kind, types = essence(body.media_type), types_of(root, root)
    as_file = any(map(is_file, alternatives(root, root)))
    if kind in (FORM, MULTIPART) and not as_file and types != ["string"]:
        schema = {"type": "object"} | schema
    elif kind.startswith("multipart/"):
        raise Inexpressible(f"its body is {kind} without named fields")
    elif not is_json(kind):
        as_file = as_file or not re.search(r"^text/|xml|yaml|json|graphql|urlencoded", kind)
        if not as_file and types and "string" not in types:
            raise Inexpressible(f"its body is an object in {kind}, which cannot be written")
        schema = {"type": "string"} | {k: v for k, v in schema.items() if k == "description"}
    if as_file:
        schema = _as_file(schema)
    required = bool(node.flag("required"))
    return body, [Parameter("body", "body", is_file=as_file, schema=schema, required=required)]
