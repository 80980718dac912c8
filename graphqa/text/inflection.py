"""The dictionary forms that an English word may be an inflection of, with no model to install.

The rules offer too much (`hoping`: `hope`, `hop`), and the graph's vocabulary decides.
"""

import re
from functools import lru_cache

# Forms that are as often words of their own (`left`, `saw`, `rose`, `bore`) are not listed.
_IRREGULAR_FORMS = """
    child children, man men, woman women, foot feet, tooth teeth, goose geese, mouse mice,
    wife wives, knife knives, arise arose arisen, awake awoke awoken, bear born, beat beaten,
    begin began begun, bend bent, bite bitten, bleed bled, blow blew blown, break broke broken,
    bring brought, build built, burn burnt, buy bought, catch caught, choose chose chosen,
    come came, creep crept, deal dealt, die dying, dig dug, draw drew drawn, drink drank,
    drive drove driven, eat ate eaten, fall fell fallen, feed fed, feel felt, fight fought,
    find found, flee fled, fly flew flown, forbid forbade forbidden, forget forgot forgotten,
    forgive forgave forgiven, free freed, freeze froze frozen, grow grew grown, hang hung,
    hear heard, hide hid hidden, hold held, kneel knelt, know knew known, lay laid, lead led,
    learn learnt, lend lent, lie lying, lose lost, mean meant, meet met, pay paid,
    ride rode ridden, ring rang, rise risen, run ran, seek sought, sell sold, send sent,
    shake shook shaken, shoot shot, sing sang sung, sink sank sunk, sit sat, slay slew slain,
    sleep slept, speak spoke spoken, spend spent, stand stood, steal stole stolen, stick stuck,
    strike struck, swear swore sworn, swim swam swum, teach taught, tear tore torn, tell told,
    think thought, throw threw thrown, tie tying, understand understood, wake woke woken,
    wear wore worn, weep wept, win won, write wrote written, take took taken, give gave given,
    go went gone goes going, get got gotten, keep kept, say said, see seen, make made
"""
_BASE_OF_IRREGULAR = {
    form: base for base, *forms in map(str.split, _IRREGULAR_FORMS.split(",")) for form in forms
}
_ONLY_LOOK_INFLECTED = re.compile(
    r"news|species|series|lens|evening|morning|ceiling|herring|wicked|sacred|.{1,2}eed"
)
# Every rule that fits offers its form, the likelier first.
_RULES = [
    (re.compile(pattern), base)
    for pattern, base in [
        (r"(.+[^aeiou])ie[sd]", r"\1y"),
        (r"(.+(?:ss|x|zz|ch|sh))es", r"\1"),
        (r"(.+ee)d", r"\1"),
        (r"(.{2,}[^isu'’])s", r"\1"),
        (r"(.{2,}[osz])es", r"\1"),
        (r"(.{2,})ves", r"\1f"),
        (r"(.{2,})men", r"\1man"),
        (r"(.*[^aeiou][aeiou]([bdgmnprt]))\2(?:ed|ing)", r"\1"),
        # After one syllable a short vowel would have doubled the consonant: hoping, hopping.
        (r"([^aeiou]*[aeiou][^aeiouwxy]|.+[cuvz]|.*[aeiou].*[^s]s)(?:ed|ing)", r"\1e"),
        (r"(?=.{3,}(?:ed|ing)$)(.*[aeiouy].*)(?:ed|ing)", r"\1"),
        (r"(.+[aeiouy].*|[aeiouy].+)(?:ed|ing)", r"\1e"),
        (r"(.+[aeiou]l)l(?:ed|ing)", r"\1"),
    ]
]
_LONGEST_WORD = 30


@lru_cache(maxsize=100_000)
def base_forms(word: str) -> tuple[str, ...]:
    """What the lower-case `word` may be a plural, a past or a participle of, likeliest first."""
    if word in _BASE_OF_IRREGULAR:
        return (_BASE_OF_IRREGULAR[word],)
    inflected = word.endswith(("s", "ed", "ing", "men")) and len(word) <= _LONGEST_WORD
    if not inflected or _ONLY_LOOK_INFLECTED.fullmatch(word):
        return ()
    forms = (fit.expand(base) for pattern, base in _RULES if (fit := pattern.fullmatch(word)))
    return tuple(dict.fromkeys(forms))
