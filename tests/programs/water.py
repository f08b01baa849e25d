"""water.py [--full] [PLATFORM DEVICE]: OpenMM takes ten steps of a box of water, through OpenCL.

The device is given by its indices, and is by default the first.
"""

import argparse
from pathlib import Path

import openmm
from openmm import app, unit

parser = argparse.ArgumentParser()
parser.add_argument("platform", nargs="?", default="0")
parser.add_argument("device", nargs="?", default="0")
parser.add_argument("--full", action="store_true", help="895 molecules with PME, in place of 40")
arguments = parser.parse_args()

pdb = app.PDBFile(str(Path(app.__file__).parent / "data/tip3p.pdb"))
box = app.Modeller(pdb.topology, pdb.positions)
if arguments.full:
    method = app.PME
else:
    method = app.NoCutoff
    box.delete(list(box.topology.residues())[40:])
system = app.ForceField("tip3p.xml").createSystem(box.topology, nonbondedMethod=method)
integrator = openmm.VerletIntegrator(1 * unit.femtosecond)
platform = openmm.Platform.getPlatformByName("OpenCL")
device = {"OpenCLPlatformIndex": arguments.platform, "DeviceIndex": arguments.device}
context = openmm.Context(system, integrator, platform, device)

context.setPositions(box.positions)
integrator.step(10)
energy = context.getState(energy=True).getPotentialEnergy()

print("device", platform.getPropertyValue(context, "DeviceName"))
# Sums are made in no fixed order, so the last digits vary.
print(f"checksum {energy.value_in_unit(unit.kilojoule_per_mole):.2e}")
