import pytest

from trtmon.channel.units import parse_duration, parse_size


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("500ms", 0.5),
        ("30s", 30),
        ("1h30m", 5400),
        (" 1h 30m ", 5400),
        ("2.5", 2.5),
        (3, 3),
        (1e-5, 1e-5),
        ("1d", 86400),
    ],
)
def test_durations(text, seconds):
    assert parse_duration(text) == pytest.approx(seconds)


@pytest.mark.parametrize(
    "text", ["", "s", "-1", "1h30", "1M", "1,5s", "nan", "inf", "1e999", True, "1" * 10**6]
)
def test_what_is_no_duration_is_refused_with_an_example(text):
    with pytest.raises(ValueError, match="like 500ms"):
        parse_duration(text)


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("2Gi", 2 << 30),
        ("2GiB", 2 << 30),
        ("2 gib", 2 << 30),
        ("2GB", 2 * 10**9),
        ("1.5k", 1500),
        (4096, 4096),
    ],
)
def test_sizes(text, size):
    assert parse_size(text) == size


@pytest.mark.parametrize("text", ["", "Gi", "-1", "512m", "2i", "1,024", "1e999", "0" * 64 + "junk"])
def test_what_is_no_size_is_refused_with_an_example(text):
    with pytest.raises(ValueError, match="like 2Gi"):
        parse_size(text)
