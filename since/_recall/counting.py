"""Rules that count back from now, in units of time or in sittings."""

from since._recall.meanings import TODAY, Ago, Between, Earlier, Meaning, NthSitting, Past
from since._recall.vocabulary import (
    ENDS,
    MONTH,
    ORDINAL,
    SITTING,
    SITTING_WORDS,
    TH,
    UNCOUNTED,
    UNIT,
    UNITS,
    Found,
    Rule,
    keys,
)
from since._recall.wall_clock import night

_VAGUE = {"couple": (2, 3), "few": (2, 5), "several": (3, 7)}
_SMALLER = {"minute": ("second", 60), "hour": ("minute", 60), "day": ("hour", 24), "year": ("month", 12)}
_SMALLER |= {"week": ("day", 7), "month": ("day", 30)}


def _amount(found: Found) -> tuple[str, int, int]:
    """The unit, and the least and the most of it that the words can mean."""
    unit, words = UNITS[found["unit"]], found["count"] or "1"
    for word, (least, most) in _VAGUE.items():
        if word in words:
            return unit, least, most
    digits = words.split()[0].replace(",", "")
    count = float(digits) if digits[0].isdigit() else float("half" not in words)
    count += 0.5 * ("half" in found[0])
    if unit == "fortnight":
        unit, count = "week", 2 * count
    if count % 1 and unit in _SMALLER:
        unit, count = _SMALLER[unit][0], count * _SMALLER[unit][1]
    return unit, round(count), round(count)


def _ago(found: Found) -> Meaning:
    unit, least, most = _amount(found)
    if unit == "night":
        return night(least) if least == most else Between(night(most), night(least))
    if unit == "minute" and least != most:
        return Past(unit, 3 * most)
    return Ago(unit, least) if least == most else Between(Ago(unit, most), Ago(unit, least))


def _sum_ago(found: Found) -> Meaning | None:
    smaller, size = _SMALLER.get(UNITS[found["large"]], ("", 0))
    if smaller != UNITS[found["unit"]]:
        return None
    return Ago(smaller, size * int(found["many"].strip("an") or 1) + int(found["count"]))


def _past(found: Found) -> Meaning:
    unit, _, count = _amount(found)
    if unit in ("sitting", "weekend"):
        return Ago(unit, 1) if count == 1 else Between(Ago(unit, count), Ago(unit, 1))
    return Past("day" if unit == "night" else unit, count)


def _back(count: int, unit: str) -> Meaning:
    return night(count) if unit == "night" else Ago(UNITS.get(unit, "sitting"), count)


_N = r"\d{1,6}"
_COUNT = (
    rf"(?P<count>(?:\d{{1,3}},\d{{3}}|{_N}(?:\.\d\d?)?)(?: and a half)?|half an?|an?(?: half)?"
    r"|(?:a )?(?:couple(?: of)?|few)|several)"
)
_PERIOD = r"(?P<unit>weekend|week|month|year)"
_LAST = r"(?:last|previous|prior|latest|most recent|preceding)"
_TALKED = (
    r"(?:(?:we|you and i) (?:ever |last )?(?:spoke|talked|chatted|met|discussed|were (?:talking|chatting))"
    r"|i (?:spoke|talked) (?:to|with) you)"
)
# "The last week of term" and "my first session with the coach" are not counted from here.
_OURS = (
    r"(?! of (?!ours)| with (?!you|me\b|each other)| (?:id|key|token|cookie|state|variable|object|bot)s?\b"
    r"| (?:in|at) (?:(?:the|this|that|my|a) )?(?:book|novel|film|movie|story|play|school|college|tmux)\b)"
)
# "It will last 3 days."
_AUXILIARIES = keys("will would should could can might must won't usually often always they")
_NO_VERB = "".join(rf"(?<!\b{word} )" for word in sorted(_AUXILIARIES))
_ONE_SITTING = rf"{SITTING}(?<!s){_OURS}"
_AGO, _U, _S = keys("ago back"), keys(UNITS), SITTING_WORDS
_TIME, _P = keys("time"), keys("weekend week month year")
_L, _SPOKE = keys("last previous prior latest recent preceding"), keys("spoke talked chatted")

RULES = (
    Rule(keys("today"), r"today", lambda _: TODAY),
    Rule(keys("yesterday"), r"yesterday", lambda _: Ago("day", 1)),
    Rule(keys("earlier"), r"earlier (?:on )?in the day", lambda _: Earlier(TODAY)),
    Rule(
        _AGO,
        rf"(?<!\d,){_COUNT}[ -]?(?P<unit>{UNIT})(?: and a half| or so)? "
        rf"(?:ago|back(?! (?:to|in|on)\b){ENDS})",
        _ago,
    ),
    Rule(
        _AGO,
        rf"(?<!between )(?P<many>{_N}|an?) (?P<large>{UNIT})(?:,| and)? (?P<count>{_N}) (?P<unit>{UNIT}) ago",
        _sum_ago,
    ),
    Rule(_AGO, rf"(?P<count>{_N})(?: times)? ago", lambda found: Ago("sitting", int(found["count"]))),
    Rule(
        _P, rf"(?:this|the current) {_PERIOD}", lambda found: Ago(found["unit"], 0), also=keys("this current")
    ),
    Rule(_P, rf"(?:last|(?:the )?previous) {_PERIOD}{_OURS}", lambda found: Ago(found["unit"], 1), also=_L),
    Rule(keys("weekend"), r"(?:over|at|on|during) the weekend", lambda _: Ago("weekend", 1)),
    Rule(
        _U,
        r"(?!(?<=\bon )the last day\b)"
        rf"(?:(?:the|this|these|our) (?:last|past)|this previous|(?<!\bhalf )past|"
        rf"(?:(?:the|our) )?{_NO_VERB}{_LAST}(?= \d| few| couple| several)) (?:{_COUNT}[ -]?)?"
        rf"(?P<unit>{UNIT})(?(count)|(?<!s)(?<!night)){_OURS}(?! ago)"
        r"(?(count)|(?:(?<!last minute)(?<!last second)|(?<=in the last minute)))",
        _past,
        also=_L | {"past"},
    ),
    Rule(
        keys("before"),
        rf"(?:the )?(?P<unit>weekend|week|month|year|night|time|{SITTING}|(?<=the )1) before "
        rf"(?:last|(?:the|our) last(?: 1| time| {SITTING})?){ENDS}",
        lambda found: _back(2, found["unit"]),
        also=_L,
    ),
    Rule(_S, rf"(?:(?:the|our|my) )?{_LAST} {_ONE_SITTING}", lambda _: Ago("sitting", 1)),
    Rule(
        _S,
        rf"the {SITTING}(?<!s) (?:before|prior to) this(?: 1| {SITTING})?{ENDS}",
        lambda _: Ago("sitting", 1),
        also=keys("this"),
    ),
    Rule(
        _AGO,
        r"(?:(?:a|1|(?P<many>3)) )?quarters? (?:of an )?hour ago",
        lambda found: Ago("minute", 15 * int(found["many"] or 1)),
        also=keys("quarter quarters"),
    ),
    Rule(
        _AGO,
        rf"(?:less|fewer) than {_COUNT} (?P<unit>{UNIT}) ago",
        _past,
        also=keys("than"),
    ),
    Rule(
        _AGO,
        rf"(?:{_N} {UNIT}(?:,| and|, and)? ){{2,4}}{_N} {UNIT} ago",
        lambda _: None,  # Its last two parts alone would be the wrong day.
    ),
    Rule(_S, rf"(?:this|(?:the|our) current) {_ONE_SITTING}", lambda _: Ago("sitting", 0)),
    Rule(
        _S | _TIME,
        rf"(?:(?:the|our) )?(?:(?:(?P<count>{_N}){TH}|next)[ -](?:to[ -]|from[ -])?(?:last|most recent)"
        rf"|penultimate) (?:{_ONE_SITTING}|time {_TALKED})",
        lambda found: Ago("sitting", int(found["count"] or 2)),
        also=_L | {"penultimate"},
    ),
    Rule(
        _TIME,
        rf"(?:(?<!the )(?<!\b1 )(?<!my )last time"
        r"(?! (?:i|he|she|they|it) (?!asked|said|told|mentioned|was here))"
        rf"|the (?:last|previous) time(?= {_TALKED})"
        r"|(?<!for )(?<!is )the (?:last|previous) time(?= ?[?.!]|$))"
        r"(?! (?:of|step|zone|stamp|slot|series|period)\b)",
        lambda _: Ago("sitting", 1),
        also=_L,
    ),
    Rule(
        _SPOKE,
        r"we (?:last (?:spoke|talked|chatted)|(?:spoke|talked) last(?= ?[?.!,]|$))",
        lambda _: Ago("sitting", 1),
    ),
    Rule(_SPOKE, r"we 1th (?:spoke|talked|chatted)", lambda _: NthSitting(1)),
    Rule(
        _S | _TIME,
        rf"(?<!\ba )(?:(?:the|our|my) )?(?:very )?(?P<number>{_N}){TH} (?:ever )?"
        rf"(?:{SITTING}{_OURS}|time(?= {_TALKED}))",
        lambda found: NthSitting(int(found["number"])),
        also=keys(ORDINAL),
    ),
    Rule(
        keys(ORDINAL),
        rf"our (?:very )?(?P<number>{_N}){TH}(?: 1)?(?= ?[?.!]?$)",
        lambda found: NthSitting(int(found["number"])),
        weak=True,
        also=keys("our"),
    ),
    Rule(_S, rf"(?:the|our) (?:earliest|initial) {_ONE_SITTING}", lambda _: NthSitting(1)),
    Rule(
        _S,
        rf"(?<!\bwe )(?<!\bi )(?<!'s )(?<!max ){SITTING} "
        rf"(?:number |no\.? ?|# ?)?(?P<number>{_N})\b{UNCOUNTED}"
        rf"(?! {MONTH}| ago|-\d+-| (?:or|to) \d+ {UNIT})",
        lambda found: NthSitting(int(found["number"])),
    ),
    Rule(
        _S,
        rf"(?:(?:the|our) )?1(?:st|th) {_COUNT} (?P<unit>{SITTING}){_OURS}",
        lambda found: Between(NthSitting(1), NthSitting(_amount(found)[2])),
    ),
)
