import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """OpenMP's threads spin while another test holds their core."""
    with threadpool_limits(1, user_api="openmp"):
        yield
