"""Tables of what `keys_of` does to each character. Engines differ in letter case, and cannot normalise Unicode."""

import unicodedata
from collections.abc import Iterable
from functools import cache, partial

import pyarrow as pa
import pyarrow.compute as pc

LAST_MAPPED = 0x2FFFF  # no later character has a case or a decomposition
SURROGATES = range(0xD800, 0xE000)
DOTTED_I = "I\u0307"  # İ taken apart. It alone loses its mark in lower case

decomposed = partial(unicodedata.normalize, "NFKD")
composed = partial(unicodedata.normalize, "NFKC")


@cache
def _characters() -> list[str]:
    return [chr(code) for code in range(LAST_MAPPED + 1) if code not in SURROGATES]


@cache
def whitespace() -> str:
    """What is trimmed from a cell."""
    characters = pa.array(_characters())
    return "".join(characters.filter(pc.equal(pc.utf8_trim_whitespace(characters), "")).to_pylist())


def _in_one_case(texts: Iterable[str], case_sensitive: bool) -> list[str]:
    return list(texts) if case_sensitive else pc.utf8_lower(pa.array(texts, pa.string())).to_pylist()


def skeletons_of(keys: list[str], case_sensitive: bool) -> list[str]:
    """A key with its accents taken apart. SQL can reach that form one character at a time, unlike the key itself."""
    apart = map(decomposed, keys)
    return _in_one_case([key if case_sensitive else key.replace(DOTTED_I, "I") for key in apart], case_sensitive)


def _changes(images: list[str]) -> dict[str, str]:
    return {character: image for character, image in zip(_characters(), images, strict=True) if character != image}


@cache
def _skeleton_table(case_sensitive: bool) -> dict[str, str]:
    return _changes(skeletons_of(_characters(), case_sensitive))


def skeleton_table(skeletons: Iterable[str], case_sensitive: bool) -> dict[str, str]:
    """The skeleton of each character that may occur in a spelling of these levels."""
    joined = "\n".join(f"{skeleton}.0" if skeleton.lstrip("-").isdigit() else skeleton for skeleton in skeletons)
    alphabet = set(joined)

    def may_occur(image: str) -> bool:
        return alphabet.issuperset(image) and (not image.isascii() or image in joined)

    return {character: image for character, image in _skeleton_table(case_sensitive).items() if may_occur(image)}


@cache
def normal_table() -> dict[str, str]:
    """The NFKC form of each character that is not its own."""
    return _changes([composed(character) for character in _characters()])


@cache
def lower_table() -> dict[str, str]:
    return _changes(_in_one_case(_characters(), case_sensitive=False))


@cache
def composition_table() -> dict[str, str]:
    """The character that each pair becomes. A pair comes after those that make its first half."""
    pairs = {}
    for character in _characters():
        codes = unicodedata.decomposition(character).split()
        if len(codes) == 2 and not codes[0].startswith("<") and composed(character) == character:
            pairs["".join(chr(int(code, 16)) for code in codes)] = character
    return dict(sorted(pairs.items(), key=lambda pair: len(decomposed(pair[1]))))


def all_marks() -> list[set[str]]:
    return marks_by_class(filter(unicodedata.combining, _characters()))


def marks_by_class(characters: Iterable[str]) -> list[set[str]]:
    """The combining marks among them, in the order in which Unicode puts marks on one letter."""
    classes: dict[int, set[str]] = {}
    for character in characters:
        classes.setdefault(unicodedata.combining(character), set()).add(character)
    return [classes[rank] for rank in sorted(classes) if rank]
