"""The parts of a network, and the skeletons that put them around a layer."""
