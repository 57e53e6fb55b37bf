from tests.support.commands import invoke
from tests.support.jobs import eventually

HEADER = "region,shop,member,day,hour,fig,oat\n"


def test_a_job_with_lists_of_fields_reads_a_one_hot_file_and_restarts(new_job, tmp_path):
    job = new_job()
    job.tables |= {"batch": {}, "window": {}}
    fields = {"key": ["region", "shop"], "transaction": ["member", "day"], "time": ["day", "hour"]}
    tables = {"batch": {"size": 1}, "window": {"batches": 5}, "mining": {"min_count": 1}}
    job.configure(input=fields, time={"grace": "0s", "idle": "1s"}, **tables)

    def work(rows):
        (file := tmp_path / "visits.csv").write_text(HEADER + rows)
        assert invoke("produce", job.path, file).exit_code == 0
        worker = job.start()
        eventually(lambda: worker.metric("slides_total") >= 1)
        job.catch_up()
        worker.stop()

    work("n,4,7,2025-03-01,09:00,1,0\nn,4,7,2025-03-01,09:00,0,1\nn,4,7,2025-03-02,09:00,1,0\n")
    work("n,4,7,2025-03-03,09:00,0,1\n")
    second = job.records("frequent")[1]
    counts = {tuple(each["items"]): each["count"] for each in second["itemsets"]}
    assert (second["key"], counts) == ("n|4", {("fig",): 2, ("oat",): 1, ("fig", "oat"): 1})
