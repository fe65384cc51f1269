import io
import os
import tarfile
import tracemalloc

import pytest

import bulkhead


def test_what_is_written_is_read(box):
    for data in ["a\r\né", "a\r\né".encode(), io.BytesIO("a\r\né".encode()), iter([b"a\r\n", "é".encode()])]:
        info = box.files.write("new dir/a&b?#.txt", data, mode=0o640)
        assert (info.size_bytes, info.mode) == (5, "0640")
        assert box.files.read_text(info.path) == "a\r\né"
    assert [entry.name for entry in box.files.list("new dir")] == ["a&b?#.txt"]
    box.files.remove("new dir", recursive=True)
    assert not box.files.exists("new dir")


def test_errors_are_also_the_builtin_ones(box):
    with pytest.raises(FileNotFoundError, match="absent") as raised:
        box.files.read("absent")
    assert isinstance(raised.value, bulkhead.NotFound)
    assert raised.value.code == "file_not_found"
    with pytest.raises(IsADirectoryError):
        list(box.files.stream("/etc"))
    with pytest.raises(PermissionError):
        box.files.write("/etc/new", bytes(8 << 20), user=65534)


def test_a_tree_goes_there_and_back(box, tmp_path):
    (tmp_path / "in/sub").mkdir(parents=True)
    (tmp_path / "in/sub/run").write_text("#!/bin/sh\necho ran")
    (tmp_path / "in/sub/run").chmod(0o755)
    (tmp_path / "in/link").symlink_to("sub/run")
    box.files.upload(tmp_path / "in", "/tmp/deep/tree")
    assert box.exec("/tmp/deep/tree/link && cd /tmp/deep/tree && ln sub/run hard && ln -s /etc outside").stdout == "ran\n"

    with pytest.warns(UserWarning, match="outside"):
        box.files.download("/tmp/deep/tree", tmp_path / "out")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["hard", "link", "sub"]
    assert (tmp_path / "out/link").read_text() == (tmp_path / "out/hard").read_text() == "#!/bin/sh\necho ran"
    with tarfile.open(fileobj=io.BytesIO(b"".join(box.files.read_archive("/tmp/deep/tree/sub")))) as archive:
        assert archive.getnames() == ["sub", "sub/run"]


def test_a_download_spares_what_is_at_its_target(box, tmp_path):
    (tmp_path / "old").write_text("old")
    with pytest.raises(PermissionError):
        box.files.download("/etc/shadow", tmp_path / "old", user=65534)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]

    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        box.files.download("/etc/passwd", tmp_path / "pipe")
        assert pipe.read().startswith(b"root:")


@pytest.mark.anyio
async def test_a_large_file_takes_little_memory(async_client, box, tmp_path):
    files, size = (await async_client.get(box.name)).files, 96 << 20
    with (tmp_path / "large").open("wb") as file:
        file.truncate(size)
    tracemalloc.start()
    try:
        await files.upload(tmp_path / "large", "large")
        await files.download("large", tmp_path / "back")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    await files.remove("large")
    assert (tmp_path / "back").stat().st_size == size
    assert peak < 12 << 20


def test_directories_moves_attributes_and_watches(box):
    box.files.mkdir("watched/a")
    with pytest.raises(FileExistsError):
        box.files.mkdir("watched/a")
    assert box.files.mkdir("watched/a", exist_ok=True).type == "directory"
    with box.files.watch("watched", recursive=True) as watch:
        box.files.write("watched/a/f", "x")
        box.files.move("watched/a/f", "watched/g")
        assert next(event.name for event in watch if event.change == "moved") == "a/f"
    with pytest.raises(bulkhead.WatchNotFound):
        watch.read()
    box.files.set_attributes("watched/g", {"user.a": "1", "user.b": "2"})
    box.files.set_attributes("watched/g", {"user.a": None})
    listed = box.files.list("watched", depth=2, details=True)
    assert [(entry.name, entry.details.attributes) for entry in listed] == [("a", {}), ("g", {"user.b": "2"})]
