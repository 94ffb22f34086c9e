import pytest
from hypothesis import given
from hypothesis import strategies as st

from trtmon.daemon import display
from trtmon.daemon.page import plot_path


@pytest.mark.parametrize("show", [display.size, display.age, display.rate, lambda x: display.share(x, 5)])
def test_unknown_and_zero_differ(show):
    assert (show(None), show(0)[0]) == ("?", "0")


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (5e-6, "5.0 us"),
        (2.5e-4, "0.25 ms"),
        (0.0092, "9.2 ms"),
        (0.25, "250 ms"),
        (15, "15 s"),
        (9000, "2.5 h"),
    ],
)
def test_an_age_has_a_unit_that_suits_it(seconds, text):
    assert display.age(seconds) == text


def test_rare_failures_and_rare_successes_are_not_rounded_away():
    assert [display.share(part, 1000) for part in (0, 1, 999, 1000)] == ["0%", "<1%", ">99%", "100%"]


@given(st.text(st.characters()))
def test_any_text_becomes_printable_and_printable_text_stays(text):
    shown = display.printable(text)
    assert shown.isprintable()
    assert (shown == text) == text.isprintable()


@given(st.lists(st.none() | st.floats(0, 2**63), max_size=70), st.integers(1, 64))
def test_a_plot_keeps_to_its_box(history, width):
    heights = display.heights(history, width)
    assert len(heights) == min(width, len(history))
    assert all(height is None or 0 <= height <= 1 for height in heights)


def test_a_plot_shows_a_rise_but_not_noise_and_a_gap_is_not_zero():
    assert display.heights([100, 150, 200], 3) == [0, 0.5, 1]
    assert display.heights([1000, 1001, 1000], 3) == pytest.approx([0.5] * 3, abs=0.02)
    assert display.heights([0, None, 0], 3) == [0, None, 0]
    assert plot_path([100, 150, None, None, 200]) == "M0.0 27.0L25.0 15.0h0M100.0 3.0h0"
