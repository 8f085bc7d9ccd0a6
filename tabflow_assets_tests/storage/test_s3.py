import io
import random

import pytest

from tabflow_assets.core.errors import TransientError, UsageError
from tabflow_assets.storage.root import FileChanged
from tabflow_assets.storage.s3 import S3Root
from tabflow_assets_tests.servers.relay import cutting_relay


@pytest.fixture
def bucket(s3):
    return s3.new_bucket()


@pytest.fixture
def root(bucket):
    return S3Root("vendor", f"s3://{bucket}/in/")


@pytest.fixture
def put(root, tmp_path):
    def put(path, content):
        (tmp_path / "file").write_bytes(content)
        root.put(tmp_path / "file", path)
        return root.list(path, path.__eq__)[0]

    return put


def test_listing_gives_wanted_files_in_order_and_equal_bytes_equal_digests(s3, bucket, root, put):
    for name, content in {
        "b/広告 +1%.csv": b"1",
        "a.csv": b"1",
        "c.csv": b"",
        "d.txt": b"2",
    }.items():
        put(f"vendor/ads/{name}", content)
    s3.client().put_object(Bucket=bucket, Key="in/ads/folder/")
    s3.client().put_object(Bucket=bucket, Key="inner/ads/e.csv")
    a, b, c = root.list("vendor/", lambda path: not path.endswith(".txt"))
    assert (a.path, b.path) == ("vendor/ads/a.csv", "vendor/ads/b/広告 +1%.csv")
    assert a.digest == b.digest != c.digest
    assert root.locate(a.path) == f"s3://{bucket}/in/ads/a.csv"
    with root.open(c) as stream:
        assert stream.read() == b""


def test_a_file_in_several_parts_can_be_read_from_any_position(root, put):
    content = random.Random(1).randbytes(17 << 20)
    with root.open(put("vendor/large", content)) as stream:
        stream.seek(-4, io.SEEK_END)
        assert stream.read() == content[-4:]
        stream.seek(0)
        assert stream.read() == content


def test_a_file_that_was_replaced_or_removed_since_it_was_listed_is_not_read(root, put):
    listed = put("vendor/a.csv", b"old")
    for change in (lambda: put("vendor/a.csv", b"new"), lambda: root.delete("vendor/a.csv")):
        change()
        with pytest.raises(FileChanged), root.open(listed) as stream:
            stream.read()


def test_a_download_cut_in_mid_stream_goes_on_from_where_it_was(s3, bucket, put):
    content = random.Random(2).randbytes(5 << 20)
    file = put("vendor/a.bin", content)
    with cutting_relay(s3.port, after_bytes=1_500_000, cuts=2) as relay:
        root = S3Root("vendor", f"s3://{bucket}/in?endpoint=http://127.0.0.1:{relay.port}")
        with root.open(file) as stream:
            assert stream.read() == content
    assert relay.cuts_left == 0


def test_a_missing_bucket_and_a_wrong_key_are_named(bucket, monkeypatch):
    with pytest.raises(TransientError, match=r"NoSuchBucket\. Check the bucket's name"):
        S3Root("vendor", f"s3://{bucket}-x").list("vendor/", bool)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
    with pytest.raises(TransientError, match="Check AWS_SECRET_ACCESS_KEY"):
        S3Root("vendor", f"s3://{bucket}").list("vendor/", bool)


@pytest.mark.parametrize(
    ("location", "message"),
    [("s3://id:word@bucket", "Keys go in AWS_"), ("s3://bucket?regoin=x", 'Did you mean "region"')],
)
def test_a_faulty_location_is_refused(location, message):
    with pytest.raises(UsageError, match=message):
        S3Root("vendor", location)
