"""What `relate` and `assess` find out about a layer: its properties and its relatives.

The atlas is the set of built-in layers. `properties` measures what a layer can see. `spans`
compares a linear layer with the atlas, and `fits` any other. `profile` gathers the results,
`verdicts` puts them into words, and `soundness` tests whether the layer is correct.
"""
