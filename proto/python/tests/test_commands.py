import hashlib
import pickle
import signal

import pytest
from conftest import eventually

import bulkhead


def test_text_is_for_a_shell_and_a_list_is_not(box):
    assert box.exec("echo $((1 + 1)); echo é >&2").stdout == "2\n"
    assert box.exec(["echo", "$HOME; *"]).stdout == "$HOME; *\n"
    assert box.exec('echo "$N $PWD $(id -u)"', env={"N": 3}, cwd="/tmp", user=65534).stdout == "3 /tmp 65534\n"


def test_a_failed_command_is_a_result(box):
    failed, late, absent = box.exec("exit 3"), box.exec("sleep 60", timeout=0.05), box.exec(["no-such-program"])
    assert (failed.outcome, failed.fault, failed.exit_code, failed.ok) == ("exited", "none", 3, False)
    assert (late.outcome, late.fault, late.exit_code, late.exit_status) == ("timed_out", "workload", None, 124)
    assert (absent.outcome, absent.error.code, absent.exit_status) == ("not_started", "program_not_found", 127)


def test_check_raises_an_error_that_a_worker_can_hand_back(box):
    with pytest.raises(bulkhead.CommandFailed, match=r"exited with 3.*\nno good") as raised:
        box.exec("echo no good >&2; exit 3", check=True)
    assert pickle.loads(pickle.dumps(raised.value)).result.exit_code == 3


def test_a_misspelt_option_is_refused(box):
    with pytest.raises(TypeError, match="'timeot'"):
        box.exec("true", timeot=1)


@pytest.mark.parametrize("size", [0, 256, 10 << 20])
def test_stdin_of_any_size_arrives_whole(box, size):
    data = bytes(range(256)) * (size // 256)
    assert box.exec("sha256sum", stdin=data).stdout.split()[0] == hashlib.sha256(data).hexdigest()


def test_a_command_need_not_read_its_input(box):
    assert box.exec("head -c 2", stdin="é" * (2 << 20)).stdout == "é"


def test_binary_output(box):
    result = box.exec(r"printf 'a\377'", binary=True)
    assert (result.stdout, result.stdout_data) == ("a\ufffd", b"a\xff")


def test_a_stream_has_every_byte(box):
    with box.stream(r"head -c 3000000 /dev/zero; printf '\303' >&2; sleep 0.05; printf '\251' >&2; exit 4") as run:
        outputs = list(run)
    assert sum(len(output.data) for output in outputs if output.stream == "stdout") == 3_000_000
    assert "".join(output.text for output in outputs if output.stream == "stderr") == "é"
    assert run.result.exit_code == 4


def test_leaving_a_stream_kills_its_command(box):
    with box.stream("yes") as run:
        next(iter(run))
    assert box.command(run.id).wait().outcome == "canceled"


def test_a_streamed_terminal_takes_input_and_a_new_size(box):
    with box.stream('until [ "$(stty size)" = "30 100" ]; do sleep 0.02; done; read x; echo "<$x>"', terminal=(24, 80)) as run:
        run.resize(30, 100)
        run.send("hi\n")
        assert "<hi>" in "".join(output.text for output in run)


def test_a_background_command(box):
    cat = box.spawn("cat", open_stdin=True)
    cat.send("one\ntwo\n")
    assert cat.expect("t.o").output == "one\n"
    with pytest.raises(bulkhead.DeadlineExceeded):
        cat.wait(0.01)
    cat.signal(signal.SIGTERM)
    assert cat.wait().signal == "SIGTERM"
    assert b"".join(output.data for output in cat.attach(stdout_offset=4)) == b"two\n"
    assert cat.id in [command.id for command in box.commands()]


def test_a_session_keeps_its_state(box):
    with box.session(cwd="/tmp", no_terminal=True) as shell:
        shell.exec("cd /etc; greeting=hi")
        sleep = shell.spawn("sleep 600")
        eventually(lambda: sleep.status().state == "running")
        shell.interrupt()
        assert shell.exec("echo $greeting $PWD").stdout == "hi /etc\n"
        with pytest.raises(bulkhead.SessionExists):
            box.session(shell.name)
    assert shell.name not in [session.name for session in box.sessions()]


def test_a_port_is_reached_without_a_network(box):
    script = "import socket; s = socket.create_server(('', 7000)); print('up', flush=True); c = s.accept()[0]\n"
    server = box.spawn(["python3", "-c", script + "c.sendall(b'%d' % len(c.makefile('rb').read()))"])
    server.expect("up")
    with box.connect(7000) as connection:
        connection.send(bytes(300_000))
        connection.send_eof()
        assert b"".join(iter(connection.receive, b"")) == b"300000"
    with pytest.raises(bulkhead.PortUnreachable), box.connect(7001):
        pass


def test_a_command_is_found_by_its_tag_and_joined_live(box):
    started = box.spawn("echo early; read line; stty size", terminal=(10, 20), tag="joined")
    started.expect("early\r\n")
    assert [command.id for command in box.commands(tag="joined", running=True)] == [started.id]
    started.resize(33, 44)
    with started.attach(live=True) as stream:
        started.send("\n")
        assert "".join(output.text for output in stream).split() == ["33", "44"]
