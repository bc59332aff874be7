"""Splits a caption as COCO's scorer does: Stanford's PTB rules, lower case, no punctuation."""

import re
import unicodedata

_CHARACTERS = str.maketrans(
    {"\u2018": "`", "\u2019": "'", "\u201c": '"', "\u201d": '"', "\u00ab": '"', "\u00bb": '"'}
    | {"\u2013": " -- ", "\u2014": " -- ", "\u2026": " ... ", "\u00ad": "", "\u200b": " "}
    | {"\u00bd": " 1/2 ", "\u00bc": " 1/4 ", "\u00be": " 3/4 "}
    | {"\u20ac": " $ ", "\u00a3": " # ", "\u00a2": " cents "}
)
_ENTITIES = {
    "&amp;": "&",
    "&quot;": '"',
    "&apos;": "'",
    "&lt;": " < ",
    "&gt;": " > ",
    "&nbsp;": " ",
}
_BRACKETS = dict(zip("()[]{}", ["-lrb-", "-rrb-", "-lsb-", "-rsb-", "-lcb-", "-rcb-"], strict=True))
# Each of these words is split into two tokens after its third letter.
_TWO_WORDS = {"cannot", "gonna", "gotta", "wanna", "lemme", "gimme"}
# Brackets are kept. COCO's scorer means to drop them, but it looks for their tokens in upper case
# after it has lower-cased them.
_DROPPED = re.compile(r"""[.?!,:;'`"-]|''|``|-{2,4}|\.{3,}""")

_MARKS = "".join(c for c in map(chr, range(0x300, 0x1E00)) if unicodedata.category(c)[0] == "M")
_MARKS += "\u200c\u200d"  # Zero-width joiners and non-joiners are part of a word.
_LETTER = rf"(?:[^\W\d_\u00b2\u00b3\u00b9]|[{_MARKS}])"
_ALNUM = rf"(?:\d|{_LETTER})"
_WORD = rf"{_LETTER}{_ALNUM}*(?:[.!?]{_LETTER}{_ALNUM}*)*"
_PIECE = rf"(?:[dolDOL]['`]{_ALNUM})?{_ALNUM}+"
_CLITIC = r"'(?i:[msd]|re|ve|ll)"
_ABBREVIATIONS = (
    "mr mrs ms dr drs prof sen rep gov gen col lt maj capt sgt cpl pvt adm rev hon pres st ste mt "
    "ft ave blvd rd sq jr sr bros esq ph.d inc co corp ltd plc dept univ intl natl assn bldg rt "
    "etc al vs cf est ext tel jan feb mar apr jun jul aug sep sept oct nov dec mon tue tues wed "
    "thu thurs fri ala ariz calif colo conn ct fla ga ind kan ky md mich minn mo mont neb nev "
    "okla penn tenn va vt wis wyo"
).replace(".", r"\.")
_STATES = "Ark Del Ill La Mass Miss Ore Pa Tex Wash"  # Abbreviations only when capitalised.
_NUMBERED = "ca fig figs prop no nos art pp op"  # Abbreviations only when a number follows.

# As in a lexer, the longest match wins, and the earlier rule wins a tie. If a rule has a capturing
# group, only that group is consumed as the token.
_RULES = [
    re.compile(rule)
    for rule in (
        r"</?[A-Za-z!?][\w:.-]*(?: +[\w:.-]+(?:=(?:\"[^\"]*\"|'[^']*'))?)* */?>",
        rf"({_WORD}){_CLITIC}",
        r"([A-Za-z]*[A-MO-Za-mo-z])[nN]['`][tT]",
        r"([nN]['`][tT])(?![A-Za-z])",
        rf"({_CLITIC})(?![A-Za-z])",
        _WORD,
        r"(?i:'n'|'em|'till?|'cause|'[2-9]0s|ol'|c'mon|e'er|s'mores|ev'ry|li'l|nat'l|dunkin'|somethin')",
        r"('[nN]|'\d\d)(?=\s|$)",
        r"('[tT])(?:is|was)",
        r"[lLdDjJ]'",
        rf"([yY]'){_LETTER}",
        rf"[A-HJ-XZn]['`]{_LETTER}{{2,}}",
        rf"{_LETTER}+[aeiouyAEIOUY]['`][aeiouA-Z]{_LETTER}*",
        r"https?://[^\s\"<>|()]+[^\s\"<>|.!?(){},-]",
        r"(?:www\.(?:[\w-]+\.)+[a-zA-Z]{2,4}|(?:[a-z]+\.)+(?:com|net|org|edu))(?:/[^\s\"<>|()]+[^\s\"<>|.!?(){},-])?",
        r"[a-zA-Z0-9][^\s\"<>|()]*@(?:[^\s\"<>|().]+\.)*[^\s\"<>|().]+",
        rf"@[A-Za-z_]\w*|#{_LETTER}+",
        r"[-+]?(?:\d*(?:[.:,]\d+)+|\d+)",
        r"(?:\d{1,4}[- ])?\d{1,4}/\d{1,4}",
        r"(?:\(\d{2,3}\) ?|\d{2,4}[- ](?:\d{2,4}[- ])?)\d{3,4}[- ]?\d{3,5}",
        rf"(?i:{_ABBREVIATIONS.replace(' ', '|')})\.",
        rf"(?:{_STATES.replace(' ', '|')})\.",
        rf"((?i:{_NUMBERED.replace(' ', '|')})\.) ?\d",
        r"[A-Za-z](?:\.[A-Za-z])*\.",
        rf"((?:{_WORD}|{_PIECE}(?:-{_PIECE})*)\.)[,;:]",
        r"[A-Za-z0-9]+(?:-[A-Za-z]+){0,2}(?:/[A-Za-z0-9]+(?:-[A-Za-z]+){0,2}){1,2}",
        r"[A-Za-z0-9][A-Za-z0-9.,]*(?:-(?:[A-Za-z](?:\.[A-Za-z])+\.|[A-Za-z0-9]+))+",
        rf"{_PIECE}(?:[-_\u2010\u2011]{_PIECE})*",
        r"[A-Z]+(?:[+&][A-Z]+)+|[A-Z]*\$|[cC]\+\+|[cCfF]#",
        r"([<>]?[:;=][-o*']?[()DPdpO\\{@|\[\]])(?![A-Za-z])",
        r"[?!]+|\.{3,}|-+|\*+|#+|@+|_+|''|``|<<|>>|\S",
    )
]
# `_PLAIN` is the fast path. Nearly all text is a run of plain words, perhaps with commas and full
# stops, which needs none of the rules.
_MAY_KEEP_STOP = f"{_ABBREVIATIONS} {_STATES} {_NUMBERED}".replace(" ", "|")
_PLAIN = re.compile(
    rf"(?: *(?:[A-Za-z]++,?|[.,]|(?!(?ai:{_MAY_KEEP_STOP})\.)[A-Za-z]{{2,}}\.)(?= |$))+"
)


def tokenize(caption: str) -> list[str]:
    """Returns the caption's lower-case tokens, without punctuation.

    Unlike Stanford's tokeniser, this keeps the characters that it does not know.
    """
    text = " ".join(unicodedata.normalize("NFC", caption).translate(_CHARACTERS).split())
    for entity, character in _ENTITIES.items():
        text = text.replace(entity, character)
    text = text.rstrip()
    tokens = []
    position = 0
    while position < len(text):
        if plain := _PLAIN.match(text, position):
            tokens += plain[0].lower().replace(".", "").replace(",", "").split()
            position = plain.end()
            continue
        position += len(text[position:]) - len(text[position:].lstrip())
        match = max(filter(None, (rule.match(text, position) for rule in _RULES)), key=re.Match.end)
        group = match.lastindex or 0
        token = match[group].lower()
        position = match.end(group)
        if not _DROPPED.fullmatch(token):
            token = token.replace("(", "-lrb-").replace(")", "-rrb-").replace(" ", "\u00a0")
            tokens.append(_BRACKETS.get(token, token))
    if _TWO_WORDS.isdisjoint(tokens):
        return tokens
    split_tokens = []
    for token in tokens:
        split_tokens += [token[:3], token[3:]] if token in _TWO_WORDS else [token]
    return split_tokens
