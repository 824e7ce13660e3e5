from .cases import Case as Case
from .cases import case_table as case_table
from .differences import assert_close as assert_close
