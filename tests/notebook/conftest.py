import pytest

from tests.notebook.kernel import started
from tests.notebook.page import Page

_RESET = """\
%unload_ext since_jupyter
%reset -f
import gc, os, sys
gc.freeze()  # Else each reset walks through every library.
os.chdir({folder!r})
os.environ.pop("JPY_SESSION_NAME", None)
for name, module in list(sys.modules.items()):
    if str(vars(module).get("__file__")).startswith({root!r}):
        del sys.modules[name]
sys.path_importer_cache.clear()
get_ipython().config.pop("Since", None)
del gc, name, module
"""


@pytest.fixture(scope="session")
def shared_kernel(tmp_path_factory):
    with started(tmp_path_factory.mktemp("kernel")) as kernel:
        yield kernel


@pytest.fixture
def bare(shared_kernel, folder, tmp_path_factory):
    """The shared kernel, emptied, in this test's folder and without the extension."""
    shared_kernel.run(_RESET.format(folder=str(folder), root=str(tmp_path_factory.getbasetemp().resolve())))
    return shared_kernel


@pytest.fixture
def kernel(bare):
    bare.run("%load_ext since_jupyter")
    return bare


@pytest.fixture
def page(bare, folder):
    """A notebook that is open with the plugin, and saved as `book.ipynb`."""
    return Page(bare, folder / "book.ipynb", plugin=True).restart()


@pytest.fixture
def sales(folder):
    path = folder / "sales.csv"
    path.write_text("n\n1\n2\n")
    return path
