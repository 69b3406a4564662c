"""Whether a sentence looks back, for a phrase such as "on Monday" that could as well lie ahead."""

from since._recall.meanings import Piece, recurs
from since._recall.vocabulary import SITTING, UNIT, any_of, compiled

_PAST_VERBS = any_of(
    "did didn't was wasn't were weren't had hadn't couldn't been said told spoke wrote sent gave made went "
    "came chose took got found saw thought left met ran bought brought broke began built felt kept knew "
    "lost paid spent sold ate drank drove flew slept woke won fell heard held caught taught learnt agreed"
)
_RECALLING = r"remember|recall|recap|summar\w+|revisit|remind me (?!to )\w+|everything|messages"
PAST = (
    rf"\b(?:{_PAST_VERBS}|{_RECALLING}|could not|(?:our|that|'s) {SITTING}"
    r"|(?:i|we|you) (?:put|set|hit|cut|read|quit)|(?<!\bis )(?<!\bare )(?<!\bbe )(?<!'s )\w+[^e\W]ed)\b"
)
_FETCH = any_of("show find see know list search repeat review check get look pull")
_AHEAD = (
    r"(?:\b(?:will(?! you)|shall|won't|gonna|(?:going|hoping|planning) to|see you|remind me to|usually"
    r"|(?:(?:can|could|would|should|might|must)(?! you|'t| not)|let's|(?:want|need|plan|hope|like|have) to)"
    rf"(?!(?: i| we)? {_FETCH} (?!it\b|out\b))|always|(?:every|each) {UNIT}"
    r"|(?:schedul|plann|book)ed(?: \w+){0,2} for)|'ll)\b"
)
_TIMELESS = (
    r"\b(?:is|are|am|isn't|aren't|has|be|\w+'(?:m|re)|(?:it|that)'s|i|we|he|she|they|if|works?|instead"
    r"|plan\w*|(?:re)?schedul\w+|book|set|move|postpone|meet|agenda|deadline|due|target|eta|freeze"
    r"|starts?|ends|opens|closes|daily|weekly|next|tomorrow)\b|\bfor (?:the )?@"
)
"""The present tense and the words of plans. They yield to any sign of the past, or of asking about talk."""
_TALK = any_of("ask say tell talk discuss mention decide recommend same again notes history transcript")
_ASKING = rf"\b(?:{_FETCH}|{SITTING}|{_TALK}|topics?|anything)\b"
_REPORTED = r"\b(?:did|what (?:was|were)|(?:i|we|you) (?:said|told|mentioned|asked))\b"
_SOURCE = (
    r"^(?!.*(?:\b(?:will be|going to be|starts?|starting)|'ll be) (?:[\w']+ ){0,3}from )"
    rf".*(?:\b(?:from|of|about|back (?:to|in|on)|the {SITTING} on|notes for) (?:the )?@(?! on)|@'s"
    r"|\bsince [^,]*@(?! is| will))"
)
"""A time that something comes from has passed, whatever is to be done with it."""
_UNFINISHED = r"(?!earlier).*\b(?:this (?!past|last|previous)|today|tonight|the weekend)"


def undecided(text: str, piece: Piece) -> bool:
    """Whether the phrase has no direction of its own, or names a period that has not ended."""
    return recurs(piece.meaning) or compiled(_UNFINISHED).match(text, piece.start, piece.end) is not None


def may_lie_ahead(text: str, piece: Piece, *, dated: bool) -> bool:
    """The tense nearest before the piece decides, or else the first after it, or a past time beside it."""
    if not undecided(text, piece) or text.startswith("since", piece.start):
        return False
    behind = compiled(r"[.?!;] ").split(text[max(0, piece.start - 120) : piece.start])[-1]
    beyond = compiled(r"[.?!;] ").split(text[piece.end : piece.end + 80])[0]
    clause = f"{behind.replace('@', '')}@{beyond.replace('@', '')}"
    if compiled(_SOURCE).search(clause):
        return False
    signs = compiled(rf"(?P<ahead>{_AHEAD})|{PAST}").finditer
    if nearest := [*signs(behind)][-1:] or [*signs(beyond)]:
        return bool(nearest[0]["ahead"]) and not compiled(_REPORTED).search(behind)
    doubtful = recurs(piece.meaning) and not dated and not compiled(_ASKING).search(clause)
    return doubtful and compiled(_TIMELESS).search(clause) is not None
