"""Random JSON schemas, many of which no value fits."""

TYPES = ["object", "array", "string", "number", "integer", "boolean", "null"]
NAMES = ["a", "b", "ab", "", 'q"\\', "é\0\n", "$ref", "type"]
VALUES = [0, 1, 1.0, -2.5, 30, True, False, None, "", "a", "abc", 'q"\0', "日本", [], [1], {}, {"a": 1}]
NUMBERS = [0, 1, -1, 0.5, -0.25, 0.1, 7, 99, 100, 1234.5678, -1000, 1e-7, 2**53 + 1, 1e14, 1e30]
PATTERNS = [
    *(r"^[a-c]+$", r"^\d{2,4}-\w*$", r'^["\\\n]{1,3}$', r"^[^a]{0,20}$", r"^(ab|c)*$", r"^\S+$", r"^x", r"0", ""),
    *(r"^\W\D\s$", r"^a$|^é+$", r"(?i)^[^k]k$", r"^[\s\S]{2}$", r"^.*$", r"^(?!a)", r"^[\x00-\x1f]?😀$", r"^0+,0*$"),
]


def random_schema(rng, depth):
    if rng.random() < 0.06:
        return rng.random() < 0.7
    kind = rng.choice(TYPES if depth else TYPES[2:])
    schema = {"type": kind if rng.random() < 0.8 else list({kind: 0, rng.choice(TYPES): 0})}
    options = keywords(rng, kind, lambda: random_schema(rng, depth - 1))
    if depth:
        options += combinations(rng, lambda: random_schema(rng, depth - 1))
    schema |= {keyword: setting() for keyword, chance, setting in options if rng.random() < chance}
    if rng.random() < (0.7 if schema.keys() & {"anyOf", "oneOf", "allOf", "$ref", "enum", "const"} else 0.1):
        del schema["type"]
    return schema


def keywords(rng, kind, inner):
    def count():
        return rng.choice([0, 1, 1, 2, 3, 5])

    def names():
        return rng.sample(NAMES, rng.randrange(4))

    bounds = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum")
    number = [(bound, 0.25, lambda: rng.choice(NUMBERS)) for bound in bounds]
    number.append(("multipleOf", 0.25, lambda: rng.choice([1, 2, 3, 10, 0.5, 0.25, 2.5, 1000])))
    by_type = {
        "number": number,
        "integer": number,
        "string": [
            ("pattern", 0.5, lambda: rng.choice(PATTERNS)),
            ("format", 0.1, lambda: rng.choice(["date", "uuid", "uri", "hostname", "unknown"])),
            ("minLength", 0.3, lambda: rng.choice([0, 1, 2, 5, 18])),
            ("maxLength", 0.5, lambda: rng.choice([0, 1, 4, 17, 20, 24, 100, 10**12])),
        ],
        "array": [
            ("items", 0.8, inner),
            ("prefixItems", 0.3, lambda: [inner() for _ in range(rng.randint(1, 3))]),
            ("minItems", 0.4, count),
            ("maxItems", 0.4, lambda: rng.choice([count(), 200])),
            ("uniqueItems", 0.1, lambda: rng.random() < 0.5),
        ],
        "object": [
            ("properties", 0.75, lambda: {name: inner() for name in names()}),
            ("required", 0.4, names),
            ("additionalProperties", 0.4, lambda: rng.choice([False, inner()])),
            ("patternProperties", 0.08, lambda: {rng.choice(PATTERNS): inner()}),
            ("propertyNames", 0.08, lambda: rng.choice([{"maxLength": 1}, {"enum": NAMES[:2]}, False])),
            ("minProperties", 0.1, count),
            ("maxProperties", 0.1, count),
        ],
    }
    listed = [("enum", 0.1, lambda: rng.sample(VALUES, 7)), ("const", 0.03, lambda: rng.choice(VALUES))]
    return by_type.get(kind, []) + listed


def combinations(rng, inner):
    def tagged():
        return [{"type": "object", "properties": {"a": {"const": rng.choice(VALUES)}, "b": inner()}} for _ in range(2)]

    return [
        ("anyOf", 0.15, lambda: [inner(), inner()]),
        ("oneOf", 0.12, lambda: tagged() if rng.random() < 0.4 else [inner(), inner()]),
        ("allOf", 0.1, lambda: [inner(), inner()]),
        ("not", 0.01, inner),
        ("$ref", 0.15, lambda: rng.choice(["#", "#/$defs/a", "#/$defs/b~1c"])),
    ]
