def test_a_flow_runs_on_a_worker_and_counts_here(cli, cluster):
    cli.write("agents/greeter.md", "---\ndescription: Greets\ntools: []\n---\nGreet.")
    cluster.worker("--allow", "Bash")
    result = cluster.run('Bash:"basename $PWD":here -> greeter:"hello {here}"', "--json").json
    assert result["output"] == "answer to: hello worker"
    assert cli.json("show", "greeter")["usageCount"] == 1
