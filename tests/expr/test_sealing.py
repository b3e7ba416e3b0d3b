import numpy as np
import pytest

from mcdsl import expr as ex
from mcdsl.expr import sealing
from mcdsl.expr.tapes import Tapes


@pytest.mark.parametrize("look", [np.asarray, bool, np.sum, np.flatnonzero, lambda x: bool(x == 1), np.add.reduce])
def test_no_look_at_sealed_data_goes_unnoticed(look):
    with sealing.Recording().in_progress(), pytest.raises(sealing.Unsealed):
        look(sealing.Sealed(np.ones(3)))


def test_a_recording_holds_only_for_data_that_answer_alike():
    column, recording, i = sealing.Sealed(np.array([1.0, 2.0])), sealing.Recording(), ex.index(2)
    with recording.in_progress():
        total = ex.evaluate(ex.total(i, ex.data(column)[i]))
        assert (total > 0).all()
        words = ex.amended(ex.stated(lambda: f"{float(np.asarray(total)):g}"), lambda text: text + " in all")
    column.contents = np.array([3.0, 4.0])
    assert recording.holds() and recording.restated(words) == "7 in all"
    assert recording.states_only([words]) and not recording.states_only([])
    column.contents = np.array([3.0, -4.0])
    assert not recording.holds()


def test_tapes_give_the_bits_of_plain_evaluation():
    random, (i, j) = np.random.default_rng(0), ex.indices([5, 3])
    table, beta, filled = sealing.Sealed(np.zeros((5, 3))), ex.state("beta", [3]), ex.carry(5)
    mean = ex.total(j, ex.data(table)[i, j] * beta[j])
    walk = ex.scan(filled, i, i, 0.5 * filled[ex.maximum(i - 1, 0)] + mean)
    cases = [(mean, [i]), (ex.logsumexp(i, ex.lgamma(abs(ex.data(table)[i, j])) + walk[i]), [j]), (beta[j] + 1, [j])]
    tapes = Tapes()
    for round in range(6):
        table.contents = random.normal(size=(5, 3))
        states = [{beta: np.full(3, round // 2 + 0.5)}, {beta: random.normal(size=3)}]
        with tapes.in_use():
            found = [ex.evaluate(*case, state).tobytes() for case in cases for state in states]
        assert found == [ex.evaluate(*case, state).tobytes() for case in cases for state in states]
