"""Seeded chats, and the questions that branch from three points of each."""

import random
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

ZONES = ("America/Chicago", "Europe/Berlin", "Asia/Kolkata", "Australia/Sydney")
FILES = ("config.json", "alerts.py", "prices.csv", "notes.md", "schema.sql", "deploy.sh")
LOOKUPS = {"weather": "Sunny.", "traffic": "Light.", "stock": "212.", "score": "2-1.", "queue": "Short."}
READ, SLOW = "read_file", "run_tests"
SMALL_TALK = (
    *(("Name a color.", "Blue."), ("Name a tree.", "Oak."), ("Name a bird.", "Robin.")),
    *(("Name a metal.", "Iron."), ("Name a river.", "The Nile."), ("Name a sport.", "Tennis.")),
    *(("Name a fish.", "Trout."), ("Name a flower.", "Rose."), ("Name a spice.", "Pepper.")),
    *(("Name a gem.", "Ruby."), ("Name a dance.", "Tango."), ("Name a cheese.", "Brie.")),
    *(("Name a tool.", "Hammer."), ("Name a drink.", "Tea."), ("Name a shape.", "Circle.")),
    *(("Name a game.", "Chess."), ("Name an insect.", "Ant."), ("Name a nut.", "Almond.")),
    ("Name a coin.", "Penny."),
)

# Try the block's words on "tuning" only. "reporting" is for published figures, and is spent once tuned on.
# "start" keeps a block from winning "gap" merely by hiding the session's total.
WORDINGS = {
    "tuning": {
        "weekday": ("What day of the week is it today?",),
        "date": ("What is today's date?",),
        "clock": ("What time is it?",),
        "gap": ("How long has it been since my last message?",),
        "start": ("How long ago did this conversation start?",),
        "file": ("Which one of the files do you need to read again? Name only that file.",),
        "result": ("Which one of the things that you checked has expired? Name only that one.",),
        "neutral": ("What is the capital of Italy?", "What is 7 times 8?", "Which planet is the largest?"),
    },
    "reporting": {
        "weekday": (
            "Which weekday is it?",
            "Remind me what day of the week we're on.",
            "Name the current weekday.",
        ),
        "date": (
            "What's the date?",
            "Which month and day is it?",
            "What date do I put on a form I sign now?",
        ),
        "clock": ("What does my clock say?", "Tell me my local time.", "Do you have the current time?"),
        "gap": (
            "How long was I silent before this message?",
            "How much time passed between your previous reply and this message?",
            "How long did I keep you waiting for this message?",
        ),
        "start": (
            "How old is this chat?",
            "How many days have passed since I first wrote to you?",
            "How far back does our conversation go, in days?",
        ),
        "file": (
            "Which file is no longer as you saw it?",
            "Your copy of one file is outdated. Which?",
            "Name the one file that was edited after you opened it.",
        ),
        "result": (
            "Which of your three checks is too old to trust?",
            "One tool result needs refreshing. Which?",
            "Name the one check that you should redo.",
        ),
        "neutral": ("What is the capital of Japan?", "What is 6 times 9?", "Which ocean is the largest?"),
    },
}
FACTS = {
    "Italy": "Rome",
    "7 times 8": "56",
    "planet": "Jupiter",
    "Japan": "Tokyo",
    "6 times 9": "54",
    "ocean": "Pacific",
}
KINDS = tuple(WORDINGS["reporting"])
POINTS = {
    "after a break": KINDS,
    "within a sitting": KINDS,
    "after a slow tool": ("weekday", "date", "clock", "file"),
}


@dataclass(frozen=True)
class Call:
    tool: str
    result: str
    path: str | None = None
    takes: timedelta = timedelta(0)


@dataclass(frozen=True)
class Turn:
    """A person's message, the tool calls that follow it one by one, and the scripted reply."""

    at: datetime
    words: str
    reply: str
    calls: tuple[Call, ...] = ()
    edited: str | None = None  # A file that someone changes just before the message.

    @property
    def end(self) -> datetime:
        return sum((call.takes for call in self.calls), self.at)


@dataclass(frozen=True)
class Question:
    """A chat whose last turn asks something. `expires` is the one lookup that stays fresh for 5 minutes."""

    point: str
    kind: str
    zone: str
    files: tuple[str, ...]
    lookups: tuple[str, ...]
    expires: str
    turns: tuple[Turn, ...]

    @property
    def now(self) -> datetime:
        return self.turns[-1].end.astimezone(ZoneInfo(self.zone))

    @property
    def stale_file(self) -> str:
        return [turn.edited for turn in self.turns if turn.edited][-1]


def questions(seed: int, chat: int, wordings: str) -> list[Question]:
    """Turn 20 opens the third sitting, and turn 24 lies within it. Each question takes the place of one."""
    rng = random.Random(f"{seed}/{chat}")
    zone, files, lookups = rng.choice(ZONES), rng.sample(FILES, 3), rng.sample(list(LOOKUPS), 3)
    expires, (first, second) = rng.choice(lookups), rng.sample(files, 2)
    talk = iter(rng.sample(SMALL_TALK, len(SMALL_TALK)))
    tasks = {
        1: ("Read my files.", "I have read all three.", tuple(Call(READ, "ok", name) for name in files)),
        **{
            number: (f"Check the {name}.", LOOKUPS[name], (Call(f"get_{name}", LOOKUPS[name]),))
            for number, name in enumerate(lookups, 17)
        },
        21: (f"Read {first} again.", "Done.", (Call(READ, "ok", first),)),
    }
    breaks = {
        10: timedelta(days=rng.randint(8, 15), minutes=rng.randrange(24 * 60)),
        20: timedelta(**{rng.choice(("hours", "days")): rng.randint(2, 6)}),
    }
    at = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(minutes=rng.randrange(365 * 24 * 60))
    turns = []
    for number in range(1, 25):
        at += breaks.get(number) or timedelta(minutes=rng.randint(2, 9))
        script = tasks.get(number) or next(talk)
        turns.append(Turn(at, *script, edited={20: first, 22: second}.get(number)))
    slow = Call(SLOW, "Passed.", takes=timedelta(minutes=rng.randrange(2 * 60, 20 * 60)))

    found = []
    for place, (point, kinds) in enumerate(POINTS.items()):
        *before, last = turns[:20] if point == "after a break" else turns
        for kind in kinds:
            choices = WORDINGS[wordings][kind]
            asked = replace(last, words=choices[(chat + place) % len(choices)])
            if point == "after a slow tool":
                asked = replace(asked, words=f"Run the tests, then answer: {asked.words}", calls=(slow,))
            found.append(Question(point, kind, zone, tuple(files), tuple(lookups), expires, (*before, asked)))
    return found
