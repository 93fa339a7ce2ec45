from dd_rl.cli import main

main()
