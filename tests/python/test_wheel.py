"""The wheel's content works away from the build, on the libraries that it carries."""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from preloading import BUILD, FIXTURES, needs_fixtures

TOOLS = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
GLIBC_AND_GCC = re.compile(r"lib(c|dl|gcc_s|m|mvec|pthread|resolv|rt|stdc\+\+|z)\.so|ld-linux")

pytestmark = pytest.mark.skipif(not shutil.which("patchelf", path=TOOLS), reason="needs patchelf")


def needs(package):
    return pytest.mark.skipif(not importlib.util.find_spec(package), reason=f"needs {package}")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Moved after it is installed, as pip does."""
    folder = tmp_path_factory.mktemp("wheel")
    install = ["cmake", "--install", BUILD, "--component", "python", "--prefix", folder / "made"]
    subprocess.run(install, env=os.environ | {"PATH": TOOLS}, check=True)
    yield (folder / "made").rename(folder / "site-packages")
    shutil.rmtree(folder)


@pytest.fixture
def user(site, private_daemon, monkeypatch):
    """Runs commands that can import only the wheel, and that must start its daemon themselves."""
    monkeypatch.chdir("/")
    monkeypatch.setenv("PYTHONPATH", str(site))
    return private_daemon


def counts_under_run(user, site, *program):
    # The counts are on standard error.
    merged = ("sh", "-c", '"$@" 2>&1', "sh", site / "gemmd/bin/gemmctl", "run", "--json", "--")
    return json.loads(user.run(*merged, *program).splitlines()[-1])


def test_it_needs_no_library_that_a_bare_linux_lacks(site, user):
    package = site / "gemmd"
    binaries = [package / "_native.abi3.so", *package.glob("bin/*"), *package.glob("lib/*.so*")]
    linked = re.findall(r"=> (.+?)(?: \(0x\w+\))?$", user.run("ldd", *binaries), re.MULTILINE)
    libraries = {Path(each).resolve() for each in linked}
    carried = {each for each in libraries if each.is_relative_to(package)}
    assert any(each.name.startswith("libgrpc") for each in carried)
    assert [each for each in libraries - carried if not GLIBC_AND_GCC.match(each.name)] == []


def test_a_product_starts_its_own_daemon(site, user):
    printed = user.python("""
        import gemmd, numpy
        print(gemmd.matmul(numpy.ones((2, 3), "f"), numpy.ones((3, 1), "f")).tolist())
    """)
    assert printed == "[[3.0], [3.0]]\n"
    assert Path(f"/proc/{user.pid()}/exe").resolve() == site / "gemmd/bin/gemmd"


@needs("jax")
def test_it_serves_jax(user):
    printed = user.python("""
        import gemmd.jax, jax, jax.numpy as jnp
        print(jax.jit(gemmd.jax.matmul)(jnp.ones((2, 3)), jnp.ones((3, 1))).tolist())
    """)
    assert printed == "[[3.0], [3.0]]\n"


@needs("torch")
def test_gemmctl_run_takes_pytorchs_products(site, user):
    script = "import torch; assert (torch.ones(2, 3) @ torch.ones(3, 1)).sum() == 6"
    assert counts_under_run(user, site, sys.executable, "-c", script)["pytorch"]["taken"] == 1


@needs_fixtures
def test_gemmctl_run_takes_the_products_of_a_program_that_links_cublas(site, user):
    assert counts_under_run(user, site, FIXTURES / "product")["cublas"]["taken"] == 2
