from itertools import permutations

from rankloom.serving.names import input_names, public_names

COLUMNS = ["年龄", "性别", "a-b", "a b", "User-Age", "self"]


def test_public_names_are_distinct_and_do_not_depend_on_order():
    names = public_names(COLUMNS)
    assert len(set(names.values())) == len(COLUMNS)
    assert (names["User-Age"], names["self"]) == ("User_Age", "self_")
    assert all(public_names(order) == names for order in permutations(COLUMNS))
    assert public_names(["性别"]) == {"性别": names["性别"]}


def test_the_live_versions_names_are_kept_and_given_to_no_other_column():
    known = {"年龄": "x___", "a-b": "a_b", "gone": "gone"}
    names = public_names([*COLUMNS, "a_b"], known)
    assert (names["年龄"], names["a-b"]) == ("x___", "a_b")
    assert len(set(names.values())) == len(COLUMNS) + 1


def test_internal_names_are_those_of_stored_versions():
    expected = ["x__", "x___", "a_b", "a_b_", "User_Age", "self_"]
    assert list(input_names(COLUMNS).values()) == expected
