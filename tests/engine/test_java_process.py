import signal

from pyspark import java_gateway

from airflow_dq_provider.engine.runtime.java_process import starting_java


def exit_code_when_started_as_java(script):
    with starting_java():
        process = java_gateway.Popen(
            ["sh", "-c", script], preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN)
        )
    return process.wait()


def test_java_starts_every_time_in_a_process_that_uses_sail(sail):
    # With a fork, gRPC's handlers crashed about one child in seven.
    for _ in range(50):
        sail.range(3).collect()
        assert exit_code_when_started_as_java("exit 7") == 7


def test_java_ignores_ctrl_c():
    assert exit_code_when_started_as_java("kill -INT $$; exit 7") == 7
