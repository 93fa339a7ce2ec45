"""Any text as LaTeX or Markdown that shows that text, and does nothing else."""

import re
import unicodedata

# LaTeX's default fonts lack some of these, and would show other signs in their place.
_LATEX = {
    **{each: f"\\{each}" for each in "#$%&_{}"},
    # After the `\\` that ends a row, these would be its options.
    **{each: f"{{{each}}}" for each in "[]*"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"},
    **{'"': r"{\ttfamily\char34}", "'": r"\textquotesingle{}", "`": r"\textasciigrave{}"},
    **{"ß": r"{\ss}", "æ": r"{\ae}", "Æ": r"{\AE}", "œ": r"{\oe}", "Œ": r"{\OE}"},
    **{"ø": r"{\o}", "Ø": r"{\O}", "ł": r"{\l}", "Ł": r"{\L}", "–": r"\textendash{}", "—": r"\textemdash{}"},
    **{"×": r"$\times$", "±": r"$\pm$", "−": "$-$", "·": r"$\cdot$", "∞": r"$\infty$", "→": r"$\to$"},
    **{"≤": r"$\le$", "≥": r"$\ge$", "≈": r"$\approx$", "²": "$^2$", "³": "$^3$", "…": r"\dots{}"},
    **{"λ": r"$\lambda$", "Λ": r"$\Lambda$", "µ": r"$\mu$", "ε": r"$\varepsilon$"},
}
_GREEK = "αβγδζηθικμνξπρστυφχψωΓΔΘΞΠΣΦΨΩ"
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)
#: Shows a character if the font has it, as with XeLaTeX or LuaLaTeX, and otherwise its code.
CHARACTER_MACRO = (
    r"\providecommand{\ddrlchar}[2]"
    r'{\ifdefined\Umathcode\iffontchar\font"#2 #1\else[U+#2]\fi\else[U+#2]\fi}'
)
# An underscore between letters starts no emphasis. A colon, `@` or `www.` could start a link or an emoji.
_MARKDOWN = re.compile(r"[\\`*\[\]|~$!#{}:@]|(?<![^\W_])_|_(?![^\W_])|(?<=www)\.", re.IGNORECASE)
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def _visible(text: str) -> str:
    """With a code such as `\\n` for each character that would break the line, or not be seen."""
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def as_latex(text: str) -> str:
    """It needs no package. Where it has `\\ddrlchar`, `CHARACTER_MACRO` must come first."""
    escaped = "".join(map(_latex_character, unicodedata.normalize("NFC", _visible(text))))
    return re.sub(r"([-,])(?=\1)", r"\1\\kern0pt", escaped)  # or two would join into one sign


def _latex_character(character: str) -> str:
    if character in _LATEX or character.isascii():
        return _LATEX.get(character, character)
    if character in _GREEK:
        name = unicodedata.name(character).split()[-1]
        return f"$\\{name.title() if character.isupper() else name.lower()}$"
    parts = unicodedata.normalize("NFD", character)
    letter, mark = parts[0], parts[1:]
    if letter.isascii() and letter.isalpha() and mark in _ACCENTS:
        return f"\\{_ACCENTS[mark]}{{{letter}}}"
    return f"\\ddrlchar{{{character}}}{{{ord(character):04X}}}"


def as_markdown(text: str) -> str:
    """For a cell of a table, as GitHub and CommonMark read it."""
    return _MARKDOWN.sub(r"\\\g<0>", _visible(text)).translate(_ENTITIES)
