import gzip
import io

import pytest

from tabflow_assets.core.errors import TransientError
from tabflow_assets.storage import gcs, google_service
from tabflow_assets.storage.gcs import GcsRoot
from tabflow_assets.storage.root import FileChanged
from tabflow_assets_tests.servers.google_proxy import HANG_UP, proxy_to, refusal
from tabflow_assets_tests.servers.tools import free_port


@pytest.fixture
def bucket(google_cloud):
    return google_cloud.new_bucket()


@pytest.fixture
def proxy(google_cloud, monkeypatch):
    with proxy_to(google_cloud.storage_url) as proxy:
        monkeypatch.setenv("STORAGE_EMULATOR_HOST", proxy.url)
        yield proxy


@pytest.fixture
def root(bucket, proxy, tmp_path):
    return GcsRoot("landing", f"gs://{bucket.name}/in/", None, tmp_path)


def everything(root):
    return root.list("landing/", lambda path: True)


def test_a_listing_goes_through_every_page_and_keeps_to_its_prefix(bucket, root, monkeypatch):
    monkeypatch.setattr(gcs, "PAGE_SIZE", 2)
    names = ["a/1.csv", "a/2.csv", "a/dt=1/広告 #1.csv", "a/skip.txt", "a/z.csv", "b/1.csv"]
    for name in [*(f"in/{name}" for name in names), "inbox/a/1.csv"]:
        bucket.blob(name).upload_from_string(name)

    files = root.list("landing/a/", lambda path: path.endswith(".csv"))

    assert [file.path for file in files] == [f"landing/{names[i]}" for i in (0, 1, 2, 4)]
    with root.open(files[2]) as stream:
        assert stream.read().decode() == f"in/{names[2]}"


def test_the_same_bytes_have_the_same_digest_under_any_name_or_generation(bucket, root):
    for name, content in {"a": "one", "b": "one", "c": "two"}.items():
        bucket.blob(f"in/{name}").upload_from_string(content)

    a, b, c = everything(root)

    assert (a.digest, a.md5) == (b.digest, b.md5)
    assert a.digest != c.digest
    assert a.generation != b.generation


def test_a_file_is_read_in_bounded_ranges_from_any_position(bucket, root, proxy, monkeypatch):
    monkeypatch.setattr(gcs, "READ_BYTES", 100)
    content = bytes(range(256))
    bucket.blob("in/a").upload_from_string(content)
    bucket.blob("in/empty").upload_from_string(b"")
    file, empty = everything(root)

    with root.open(file) as stream:
        stream.seek(-6, io.SEEK_END)
        assert stream.read(10) == content[-6:]
        stream.seek(0)
        assert (stream.read(3), stream.read()) == (content[:3], content[3:])
    with root.open(empty) as stream:
        assert stream.read() == b""

    assert sum("alt=media" in request.path for request in proxy.requests) == 4


def test_an_object_stored_with_gzip_encoding_is_read_as_stored(bucket, google_cloud, tmp_path):
    blob, packed = bucket.blob("a.json.gz"), gzip.compress(b"{}" * 500)
    blob.content_encoding = "gzip"
    blob.upload_from_string(packed)
    root = GcsRoot("landing", f"gs://{bucket.name}", None, tmp_path)

    with root.open(everything(root)[0]) as stream:
        assert stream.read() == packed


def test_an_object_replaced_since_it_was_listed_is_not_read(bucket, root):
    bucket.blob("in/a").upload_from_string("one")
    (file,) = everything(root)
    bucket.blob("in/a").upload_from_string("two")

    with pytest.raises(FileChanged), root.open(file) as stream:
        stream.read()


def test_a_file_can_be_put_replaced_and_removed_twice(bucket, root, tmp_path):
    for content in ("one", "two"):
        (tmp_path / "file").write_text(content)
        root.put(tmp_path / "file", "landing/out/a.txt")
    assert bucket.blob("in/out/a.txt").download_as_text() == "two"

    root.delete("landing/out/a.txt")
    root.delete("landing/out/a.txt")

    assert everything(root) == []


def test_passing_faults_are_retried(bucket, root, proxy):
    bucket.blob("in/a").upload_from_string("one")
    faults = [refusal(503, "backendError"), HANG_UP]
    proxy.intercept = lambda request: faults.pop() if faults else None

    assert len(everything(root)) == 1


def test_errors_name_the_role_the_bucket_or_the_variable(root, proxy, tmp_path, monkeypatch):
    with pytest.raises(TransientError, match="Check that gs://absent exists"):
        everything(GcsRoot("landing", "gs://absent", None, tmp_path))

    proxy.intercept = lambda request: refusal(403, "forbidden")
    with pytest.raises(TransientError, match=r"roles/storage\.objectViewer"):
        everything(root)

    monkeypatch.setattr(google_service, "BEFORE_CONTACT", (1, 0.5))
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"127.0.0.1:{free_port()}")
    with pytest.raises(TransientError, match="STORAGE_EMULATOR_HOST"):
        everything(GcsRoot("landing", "gs://absent", None, tmp_path))


def test_checksums_that_a_listing_leaves_out_are_fetched(bucket, root, proxy):
    for name, content in {"a": "one", "b": "one", "c": "two"}.items():
        bucket.blob(f"in/{name}").upload_from_string(content)
    usual = everything(root)

    def without_checksums(request):
        answer = request.forward().json()
        for item in answer.get("items", []):
            del item["crc32c"], item["md5Hash"]
        return 200, answer

    proxy.intercept = without_checksums

    assert everything(root) == usual
