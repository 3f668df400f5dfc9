from apex_refinery.agents.transcripts.reader import rows_of as rows_of  # TRANSITIONAL
