"""The proof: follow the references from the results back to Data, and hold every formula on the way to the model.

The patterns in these modules are the format. They are written apart from the code that makes the sheets, so that a
fault there cannot vouch for itself.
"""
