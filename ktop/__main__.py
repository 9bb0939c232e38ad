from ktop.cli.main import main

main()
