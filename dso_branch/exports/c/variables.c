//// variable_type
static SCIP_RETCODE variable_type(const Node* node)
{
   for( int k = 0; k < node->count; ++k )
   {
      SCIP_VAR* var = SCIPcolGetVar(node->cols[k]);
      int kind = SCIPvarIsImpliedIntegral(var) ? 2 : (int)SCIPvarGetType(var);
      put(node, k, 0, kind == 0);
      put(node, k, 1, kind == 1);
      put(node, k, 2, kind == 2);
      put(node, k, 3, kind == 3);
   }
   return SCIP_OKAY;
}

//// past_solves
/* An export has no memory of earlier solves, so these are 0. */
static SCIP_RETCODE past_solves(const Node* node)
{
   for( int k = 0; k < node->count; ++k )
   {
      for( int feature = 0; feature < 6; ++feature )
         put(node, k, feature, 0.0);
   }
   return SCIP_OKAY;
}

//// objective
static SCIP_RETCODE objective(const Node* node)
{
   double norm = SCIPgetObjNorm(node->scip);

   for( int k = 0; k < node->count; ++k )
   {
      double cost = SCIPcolGetObj(node->cols[k]);
      put(node, k, 0, ratio(cost, norm));
      put(node, k, 1, cost);
      put(node, k, 2, smaller(cost, 0.0));
      put(node, k, 3, larger(cost, 0.0));
   }
   return SCIP_OKAY;
}

//// bounds
static SCIP_RETCODE bounds(const Node* node)
{
   for( int k = 0; k < node->count; ++k )
   {
      SCIP_COL* col = node->cols[k];
      put(node, k, 0, !SCIPisInfinity(node->scip, -SCIPcolGetLb(col)));
      put(node, k, 1, !SCIPisInfinity(node->scip, SCIPcolGetUb(col)));
      put(node, k, 2, SCIPisEQ(node->scip, SCIPcolGetPrimsol(col), SCIPcolGetLb(col)));
      put(node, k, 3, SCIPisEQ(node->scip, SCIPcolGetPrimsol(col), SCIPcolGetUb(col)));
   }
   return SCIP_OKAY;
}

//// fractionality
static SCIP_RETCODE fractionality(const Node* node)
{
   for( int k = 0; k < node->count; ++k )
   {
      double f = fraction(node, k);
      put(node, k, 0, SCIPcolGetPrimsol(node->cols[k]));
      put(node, k, 1, f);
      put(node, k, 2, f);
      put(node, k, 3, smaller(f, 1 - f));
      put(node, k, 4, f * (1 - f));
   }
   return SCIP_OKAY;
}

//// lp_status
static SCIP_RETCODE lp_status(const Node* node)
{
   double norm = SCIPgetObjNorm(node->scip);

   for( int k = 0; k < node->count; ++k )
   {
      SCIP_BASESTAT status = SCIPcolGetBasisStatus(node->cols[k]);
      put(node, k, 0, status == SCIP_BASESTAT_LOWER);
      put(node, k, 1, status == SCIP_BASESTAT_BASIC);
      put(node, k, 2, status == SCIP_BASESTAT_UPPER);
      put(node, k, 3, status == SCIP_BASESTAT_ZERO);
      put(node, k, 4, ratio(SCIPgetColRedcost(node->scip, node->cols[k]), norm));
      put(node, k, 5, SCIPcolGetAge(node->cols[k]) / (SCIPgetNLPs(node->scip) + 5.0));
   }
   return SCIP_OKAY;
}

//// incumbents
static SCIP_RETCODE incumbents(const Node* node)
{
   SCIP_SOL* best = SCIPgetBestSol(node->scip);

   for( int k = 0; k < node->count; ++k )
   {
      SCIP_VAR* var = SCIPcolGetVar(node->cols[k]);
      put(node, k, 0, best != NULL ? SCIPgetSolVal(node->scip, best, var) : SCIPcolGetPrimsol(node->cols[k]));
      put(node, k, 1, SCIPvarGetAvgSol(var));
   }
   return SCIP_OKAY;
}

//// pseudocosts
static SCIP_RETCODE pseudocosts(const Node* node)
{
   for( int k = 0; k < node->count; ++k )
   {
      SCIP_VAR* var = SCIPcolGetVar(node->cols[k]);
      double down = SCIPgetVarPseudocost(node->scip, var, SCIP_BRANCHDIR_DOWNWARDS);
      double up = SCIPgetVarPseudocost(node->scip, var, SCIP_BRANCHDIR_UPWARDS);
      put(node, k, 0, down);
      put(node, k, 1, up);
      put(node, k, 2, up * down);
      put(node, k, 3, ratio(up, up + down));
      put(node, k, 4, up + down);
   }
   return SCIP_OKAY;
}

//// cutoffs
static SCIP_RETCODE cutoffs(const Node* node)
{
   for( int k = 0; k < node->count; ++k )
   {
      SCIP_VAR* var = SCIPcolGetVar(node->cols[k]);
      double down = SCIPvarGetCutoffSum(var, SCIP_BRANCHDIR_DOWNWARDS);
      double up = SCIPvarGetCutoffSum(var, SCIP_BRANCHDIR_UPWARDS);
      put(node, k, 0, down);
      put(node, k, 1, up);
      put(node, k, 2, ratio(down, (double)SCIPvarGetNBranchings(var, SCIP_BRANCHDIR_DOWNWARDS)));
      put(node, k, 3, ratio(up, (double)SCIPvarGetNBranchings(var, SCIP_BRANCHDIR_UPWARDS)));
   }
   return SCIP_OKAY;
}

//// pseudocost_scores
static SCIP_RETCODE pseudocost_scores(const Node* node)
{
   for( int k = 0; k < node->count; ++k )
   {
      SCIP_VAR* var = SCIPcolGetVar(node->cols[k]);
      double seen = smaller(SCIPgetVarPseudocostCountCurrentRun(node->scip, var, SCIP_BRANCHDIR_DOWNWARDS),
         SCIPgetVarPseudocostCountCurrentRun(node->scip, var, SCIP_BRANCHDIR_UPWARDS));
      put(node, k, 0, SCIPgetVarPseudocostScore(node->scip, var, SCIPcolGetPrimsol(node->cols[k])));
      put(node, k, 1, seen / (seen + 1));
   }
   return SCIP_OKAY;
}

//// search_scores
static SCIP_RETCODE search_scores(const Node* node)
{
   for( int k = 0; k < node->count; ++k )
   {
      SCIP_VAR* var = SCIPcolGetVar(node->cols[k]);
      put(node, k, 0, SCIPgetVarConflictScore(node->scip, var));
      put(node, k, 1, SCIPgetVarAvgInferenceScore(node->scip, var));
      put(node, k, 2, SCIPgetVarAvgCutoffScore(node->scip, var));
   }
   return SCIP_OKAY;
}

