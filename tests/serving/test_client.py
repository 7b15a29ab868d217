"""The clients' calls. The expected scores follow from the formula in toy.py."""

import asyncio
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from rankloom.errors import InputError
from rankloom.serving import AsyncClient, Client, ServingError
from rankloom.serving.client.results import Reply, Slot
from rankloom.serving.description import Input
from rankloom.serving.local import ask
from rankloom.serving.questions import Predict, Rank, Recommend
from rankloom.serving.session import LoadedModel
from tests.serving.servers import in_process, publish
from tests.serving.toy import DESCRIPTION, INPUTS, ROW, save_toy

USER = {"user_id": 7.0, "age": 10}
ITEMS = [
    {"item id": "a", "tags": ["x", "y"]},
    {"item id": 123, "tags": None},
    {"item id": "bb", "tags": "x"},
]


@pytest.fixture(scope="module")
def client(toy_address):
    with Client(toy_address, "toy") as client:
        yield client


def test_rank(client):
    ranking = client.rank(user={"user_id": 7.0}, context={"age": 10}, items=ITEMS)
    assert (ranking.version, ranking.ignored) == (3, [])
    assert [(item.index, item.id, item.predictions) for item in ranking.items] == [
        (1, 123, {"click": 13, "like": 1}),
        (2, "bb", {"click": 12, "like": 2}),
        (0, "a", {"click": 11, "like": 4}),
    ]
    assert [item.score for item in ranking.items] == pytest.approx([13.01, 12.02, 11.04])


def test_bare_ids_ties_top_and_an_item_column_given_once(client):
    ranking = client.rank(user=USER, context={"tags": "x"}, items=np.array([5, 4, 33, 6]), top=3)
    assert [item.id for item in ranking.items] == [33, 5, 4]


def test_only_an_optional_column_selects_the_full_signature(client):
    assert Rank(USER, None, ITEMS, None).encode(DESCRIPTION).signature == "rank"
    ranking = client.rank(user=USER, items=[ITEMS[0] | {"price": 5, "title": "A"}, ITEMS[1]])
    assert [item.predictions["click"] for item in ranking.items] == [16, 13]
    assert ranking.ignored == ["title"]


def test_predict_keeps_the_order_of_dicts_or_a_dataframe(client):
    rows = [USER | item for item in ITEMS]
    for given in (rows, pd.DataFrame(rows)):
        assert [row.predictions["click"] for row in client.predict(given).rows] == [11, 13, 12]


def test_a_request_column_that_all_items_agree_on_is_used(client):
    items = [item | {"Age": age} for item, age in zip(ITEMS, [10, "10", 10.0], strict=True)]
    for user in ({"user_id": 7}, USER):
        assert client.rank(user=user, items=items) == client.rank(user=USER, items=ITEMS)


@pytest.mark.parametrize("call", ["rank", "recommend"])
@pytest.mark.parametrize(
    ("context", "ages"),
    [({}, [{"age": 1}, {"age": 2}]), ({}, [{"age": 1}, {}]), (USER, [{"age": 1}])],
)
def test_a_request_column_that_varies_is_refused(client, call, context, ages):
    items = [ITEMS[0] | age for age in ages]
    with pytest.raises(InputError, match=r"'age' is not the same.*`predict`.*features\.item"):
        getattr(client, call)(user={"user_id": 7}, context=context, items=items)


def test_one_version_scores_all_the_parts_of_a_long_predict(toy, tmp_path):
    sizes = []

    def swap_after_the_first_part(service):
        def predict(request, answer=service.predict):
            response = answer(request)
            if "age" in request.inputs:
                sizes.append(request.inputs["age"].tensor_shape.dim[0].size)
                if len(sizes) == 1:
                    publish(toy / "3", base, 2)
                    live.refresh()
            return response

        service.predict = predict
        return service

    base = publish(toy / "3", tmp_path / "toy", 1).parent
    rows = [USER | ITEMS[0] | {"age": age} for age in range(10_002)]
    with (
        in_process(base, wrap=swap_after_the_first_part) as (address, live),
        Client(address, "toy") as client,
    ):
        answer = client.predict(rows)
    assert (answer.version, sizes) == (2, [10_000, 2, 10_000, 2])
    assert [row.predictions["click"] for row in answer.rows] == list(range(1, 10_003))


def test_a_model_in_this_process_answers_as_a_server_does(toy, client):
    with LoadedModel(toy / "3") as model:
        assert ask(model, Rank(USER, None, ITEMS, None)) == client.rank(user=USER, items=ITEMS)
        with pytest.raises(InputError, match="no 'user_id'"):
            ask(model, Predict(ITEMS))


def test_recommend(client):
    assert client.recommend(user=USER, items=ITEMS, epsilon=0.25).items == [
        Slot(1, 123, 0.75),
        Slot(2, "bb", 0.75),
        Slot(0, "a", 0.75),
    ]
    shorter = client.recommend(user=USER, items=ITEMS, recent_items=[123.0])
    assert [slot.id for slot in shorter.items] == ["bb", "a"]


def test_no_items_is_an_empty_answer(client):
    assert client.rank(user=USER, items=[]).items == []
    assert client.recommend(user=USER, items=[]).items == []
    assert client.predict([]).rows == []


def test_the_padding_of_a_server_that_batches_changes_nothing(toy):
    """TF Serving pads each tensor to the batch's longest with copies of its first value."""
    questions = [Rank(USER, None, ITEMS[:2], None), Recommend(USER, None, ITEMS[:2], 0, ["a"])]
    with LoadedModel(toy / "3") as model:
        for question, expected in zip(questions, ([123, "a"], [123]), strict=True):
            encoded = question.encode(DESCRIPTION)
            padded = {
                name: np.hstack([array, array[:, [0, 0]]]) if array.ndim == 2 else array
                for name, array in encoded.tensors.items()
            }
            answer = question.decode(
                DESCRIPTION, model.run(encoded.signature, padded), Reply(3, [])
            )
            assert [item.id for item in answer.items] == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"user": {"userid": 7, "age": 1}}, "user or context has no 'user_id'.*'userid'"),
        ({"items": [ITEMS[0], {"item id": 1, "tag": 2}]}, r"items\[1\] has no 'tags'.*'tag'"),
        ({"user": USER | {"age": "old"}}, "age must be a number, got 'old'"),
        ({"user": [7]}, "user must be a dict"),
        ({"items": "abc"}, "items must be a list"),
        ({"items": range(10_001)}, "limit of 10,000"),
        ({"top": -1}, "top must be"),
    ],
)
def test_bad_requests(client, arguments, message):
    with pytest.raises(InputError, match=message):
        client.rank(**{"user": USER, "items": ITEMS} | arguments)


def test_the_async_client_gives_the_same_answers(client, toy_address):
    async def ask_all():
        async with AsyncClient(toy_address, "toy") as other:
            return await asyncio.gather(*calls(other))

    def calls(either):
        return [
            either.rank(user=USER, items=ITEMS),
            either.recommend(user=USER, items=ITEMS, epsilon=0.5),
            either.predict([USER | ITEMS[0]]),
            either.describe(),
            either.status(),
        ]

    assert asyncio.run(ask_all()) == calls(client)


def test_new_versions_with_other_inputs(toy, tmp_path):
    def version_with(inputs, version, row):
        description = DESCRIPTION.model_copy(update={"inputs": inputs})
        save_toy(tmp_path / "toy" / str(version), description=description, warm_up_with=row)
        live.refresh()

    def click(user):
        ranking = client.rank(user=user, items=ITEMS[:1])
        return ranking.version, ranking.items[0].predictions["click"]

    base = publish(toy / "3", tmp_path / "toy", 1).parent
    with in_process(base) as (address, live), Client(address, "toy") as client:
        assert click(USER) == (1, 11)
        # The same tensors, from another column: only the reply's version shows the change.
        version_with(INPUTS | {"age": Input(column="years", type="number", side="request")}, 2, ROW)
        assert click(USER | {"years": 20}) == (2, 21)
        # One input fewer: the server refuses the old request.
        row = {name: value for name, value in ROW.items() if name != "age"}
        version_with({name: spec for name, spec in INPUTS.items() if name != "age"}, 3, row)
        assert click(USER | {"years": 20}) == (3, 1)
        # A caller who has already dropped a column that the client's last version needed.
        publish(toy / "3", base, 4)
        live.refresh()
        assert click(USER) == (4, 11)
        (base / "4").rename(base / "withdrawn")
        live.refresh()
        assert click({"user_id": 7}) == (3, 1)


def test_a_newer_format_is_refused(tmp_path):
    save_toy(tmp_path / "1", description=DESCRIPTION.model_copy(update={"format_version": 2}))
    with (
        in_process(tmp_path) as (address, live),
        Client(address, live.name) as client,
        pytest.raises(ServingError, match="Upgrade this one"),
    ):
        client.rank(user=USER, items=ITEMS)


def test_importing_the_description_loads_no_tensorflow():
    program = "import rankloom.serving.description, sys; sys.exit('tensorflow' in sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
