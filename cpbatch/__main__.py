from cpbatch.cli import main

main()
