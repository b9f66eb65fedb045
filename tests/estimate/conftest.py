import pytest

from ascendsim._estimate import driver


@pytest.fixture
def detail(monkeypatch):
    """Sets how much an estimate simulates, so that runs which are quick to time exactly get shortened too."""

    def set_detail(cost):
        monkeypatch.setattr(driver, "DETAIL", cost)

    set_detail(2000)
    return set_detail
