"""What a column's name suggests."""

import re
from collections.abc import Iterable

_OUTCOMES = """click ctr like follow comment forward share hate dislike view play stay dwell watch
    conversion convert purchase buy bought cart order pay paid finish complete completion enter
    skip save favorite favourite collect rating label target reward revenue gmv subscribe install
    engage read"""
OUTCOME_WORDS = frozenset(
    stem + ending for stem in _OUTCOMES.split() for ending in ("", "s", "d", "ed", "ing", "time")
)
CLICK_WORDS = ("click", "clicked", "label", "target")
TIME_WORDS = ("date", "day", "dt", "timestamp", "datetime", "time", "ts", "at")
USER_WORDS = ("user", "uid", "userid", "customer", "member", "visitor", "account", "device")
ITEM_WORDS = (
    *("item", "video", "article", "product", "post", "movie", "content", "doc", "news", "song"),
    *("track", "sku", "ad", "itemid", "iid"),
)
CREATOR_WORDS = ("author", "creator", "seller", "publisher", "shop")
TAG_WORDS = ("tag", "tags", "genre", "genres", "categories", "topics", "keywords")
CATEGORY_WORDS = ("onehot", "type", "category", "class", "channel", "city", "region", "zip")
ROW_WORDS = ("request", "session", "impression", "event", "row", "index")
POSITION_WORDS = ("position", "pos", "slot", "rank")
POLICY_WORDS = ("propensity", "pscore", "score", "pred", "prediction", "probability")


def words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)]


def mentions(name: str, known: Iterable[str]) -> bool:
    return not set(words(name)).isdisjoint(known)


def is_id(name: str) -> bool:
    return words(name)[-1:] in (["id"], ["code"])


def is_position(name: str) -> bool:
    return bool(words(name)) and set(words(name)) <= set(POSITION_WORDS)


def identifier_of(names: Iterable[str], kinds: Iterable[str]) -> str | None:
    """The column named after one of `kinds` and nothing else, but for "id"."""
    by_stem = {"".join(w for w in words(name) if w not in ("id", "key")): name for name in names}
    return next((by_stem[kind] for kind in kinds if kind in by_stem), None)


def task_name(column: str) -> str:
    name = "_".join(word for word in words(column) if word not in ("is", "has", "did"))
    return name if name[:1].isalpha() and name != "score" else f"task_{name}"
