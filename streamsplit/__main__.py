from streamsplit.cli.main import main

main()
