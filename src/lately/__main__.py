from lately.cli import main

main()
