import shutil

import pytest

from tests.lab.scripted import make_certificate


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not on PATH")
    return make_certificate(tmp_path_factory.mktemp("certificate"))
