"""The roles that a column can have, and the names under which labs keep them."""

import re


def _numbered(names: str) -> str:
    return " ".join(name + end for name in names.split() for end in ("", "id", "number", "num", "no", "nr", "n"))


# After a role's own name come these, tier by tier. Two columns in one tier are a question for the user.
_USUAL_NAMES = {
    "subject": (
        _numbered("subject subj sub sbj participant animal mouse rat bird pigeon monkey person patient worker")
        + " subjectname animalname mousename subjectcode participantcode subjidx pid ppid ppt prolificpid",
        "participantprivateid",
        "id sid",
    ),
    "session": (_numbered("session sess ses") + " sessionindex sessionidx", "sessiondate", "day", "date", "run runid"),
    "block": (_numbered("block") + " blockindex blockidx nblock",),
    "trial": (
        _numbered("trial") + " trials ntrial itrial trialidx trialcount trialinblock trialinsession",
        "trialindex",
        "round",
        "t",
    ),
    "step": ("trialstage trialstep",),
    "state": ("cue",),
    "choice": (
        "choices chosen action response resp chosenoption chosenarm chosenside animalresponse keypressed",
        "deck arm decision selection choiceside chosendeck chosenstimulus",
    ),
    "reward": ("rewards outcome payoff rewarded rew reinforced reinforcement", "feedback points win rewardvolume"),
    "schedule_block": (),
    "forced": ("isforced forcedchoice forcedtrial",),
    "scored": (),
    "available": ("offered availableoptions",),
    "choice1": ("level1choice stage1choice choicestage1 action1 firstchoice",),
    "state2": ("stage2state secondstate level2state",),
    "choice2": ("level2choice stage2choice choicestage2 action2 secondchoice",),
    "time": ("times timesec timeseconds seconds timestamp eventtime",),
    "event": ("eventtype eventname",),
    "option": ("side lever key alternative",),
    "amount": (),
}
ROLES = tuple(_USUAL_NAMES)
WIDE_ROLES = ("choice1", "state2", "choice2")
EVENT_ROLES = ("subject", "session", "time", "event", "option", "amount")
TRIAL_ROLES = tuple(role for role in ROLES if role not in (*WIDE_ROLES, *EVENT_ROLES[2:]))
# Numbers that are carried along under these names. They are never looked for, but `--column` can build them.
MEASURES = re.compile(r"rt[12]?|rating|stimulus|(reward|offer|p|mean|rate)_.+")
ONLY_OPTION = "wait"  # the choice in a table that has ratings and no choices
TIERS = {
    role: [{role.replace("_", "")}, *(set(tier.split()) for tier in tiers)] for role, tiers in _USUAL_NAMES.items()
}


def names_of(*roles: str) -> frozenset[str]:
    """All the usual names of these roles, as keys."""
    return frozenset(name for role in roles for tier in TIERS[role] for name in tier)


KNOWN_NAMES = names_of(*ROLES) - {"t"} | {"gain", "loss"}

YES_NO = {"true": 1.0, "yes": 1.0, "t": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "f": 0.0, "n": 0.0}
REWARD_WORDS = (
    YES_NO
    | dict.fromkeys(["win", "won", "reward", "rewarded", "correct", "hit", "success"], 1.0)
    | dict.fromkeys(["loss", "lose", "lost", "unrewarded", "no reward", "no_reward", "noreward", "no win"], 0.0)
    | dict.fromkeys(["incorrect", "wrong", "error", "failure", "miss"], 0.0)
)
