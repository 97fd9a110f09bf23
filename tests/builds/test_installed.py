import importlib.metadata
import sysconfig

from packaging.utils import canonicalize_name
from projects import Repo

from paceline.system.installed_packages import installed_versions


def test_versions_are_those_that_the_standard_library_reads():
    site = [sysconfig.get_path("purelib")]
    theirs = importlib.metadata.distributions(path=site)
    assert installed_versions(site) == {canonicalize_name(d.name): d.version for d in theirs} != {}


def test_only_headers_count_and_the_first_folder_wins(tmp_path):
    files = {
        "one/A_b-1.dist-info/METADATA": "Metadata-Version: 2.1\r\nname:A_b\r\nVersion: 1 \r\n",
        "one/bare-1.dist-info/METADATA": "Name: bare\nLicense: x\n Version: 2\n\nVersion: 3\n",
        "one/empty-1.dist-info/METADATA": "",
        "two/a_b-2.dist-info/METADATA": "Name: a.b\nVersion: 2\n",
        "two/old.egg-info/PKG-INFO": "Name: old\nVersion: 0.1\n",
    }
    Repo(tmp_path, init=False).write(files)
    found = installed_versions([str(tmp_path / "one"), str(tmp_path / "two")])
    assert found == {"a-b": "1", "bare": "", "old": "0.1"}
