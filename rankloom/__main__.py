from rankloom.cli.main import main

main()
