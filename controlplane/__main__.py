from controlplane.cli.main import main

main(prog_name="fleetgate")
